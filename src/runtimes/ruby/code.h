// What Ruby has compiled one method, block or file into: an instruction sequence, or iseq.
#pragma once
#include "runtimes/ruby/objects.h"

namespace sonde::runtimes::ruby {

struct Code {
  static constexpr uint32_t max_size = 1 << 21;

  enum class Type : uint32_t { top, method, block, class_body, rescue, ensure, eval, main, plain };
  struct Row {
    uint32_t start = 0;  // In words. It ends where the next starts.
    uint32_t line = 0;

    bool operator==(const Row&) const = default;
  };

  Type type = Type::top;
  std::string label;       // "block in each_pair"
  std::string base_label;  // "each_pair"
  std::string file;
  uint64_t method_body = 0;  // Of the method, file or class body that it is written in, which may be itself.
  uint64_t method_path = 0;  // Each body has its own if the path that was given is not the real one.
  uint64_t instructions = 0;
  uint32_t size = 0;  // In words.
  uint32_t first_line = 0, last_line = 0;
  std::vector<Row> rows;

  // Nothing unless the body still belongs to that path.
  static std::optional<Code> read(const ProcessMemory& memory, const Objects& objects, const Layout& layout,
                                  uint64_t body, uint64_t path);

  bool holds(uint64_t pc) const { return pc - instructions <= size * 8ULL; }
  uint32_t line_at(uint64_t pc) const;  // 0 if it has none.
  bool operator==(const Code&) const = default;
};

}  // namespace sonde::runtimes::ruby
