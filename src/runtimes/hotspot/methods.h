// The names and lines of Java methods, by the address of the JVM's Method.
#pragma once
#include "runtimes/hotspot/layout.h"
#include "runtimes/hotspot/line_numbers.h"

namespace sonde::runtimes::hotspot {

struct JavaMethod {
  image::PlacedFunction place;
  bool is_native = false;
  uint64_t bytecodes = 0;  // Their address.
  uint32_t bytecode_size = 0;
  std::vector<LineNumber> lines;  // By bytecode.

  bool has_bytecode_at(uint64_t address) const { return address - bytecodes < bytecode_size; }
  RuntimeAddress address_at(uint64_t bytecode_index) const;
  RuntimeAddress address_at_start() const { return address_at(0); }
};

class Methods {
 public:
  Methods(const RuntimeProcess& process, const Layout& layout)
      : memory_(process.memory), functions_(process.functions), layout_(layout) {}

  // Null if there is no method at that address.
  std::shared_ptr<const JavaMethod> find(uint64_t address);
  // For when what `find` gave does not fit a frame.
  std::shared_ptr<const JavaMethod> find_anew(uint64_t address);
  // How often it has dropped all methods to stay within its bound. Those who hold on to some should do the same.
  uint64_t purge_count() const { return purge_count_; }

 private:
  struct JavaClass {
    std::string name;
    std::string source;
    uint64_t pool_length = 0;
    uint64_t serial = 0;  // Differs between classes that have had the same address.
    Freshness freshness;
  };
  struct Identity {
    uint64_t const_method = 0, class_serial = 0, name_index = 0, signature_index = 0, total_words = 0;

    bool operator==(const Identity&) const = default;
  };
  struct Known {
    std::shared_ptr<const JavaMethod> method;
    Identity identity;
    Freshness freshness;
  };

  const JavaClass* class_of(uint64_t pool);
  std::optional<std::string> symbol_at(uint64_t address) const;
  std::optional<std::string> symbol_in(uint64_t pool, uint64_t pool_length, uint64_t index) const;
  std::vector<LineNumber> read_lines(const JavaMethod& method, uint64_t end) const;
  std::shared_ptr<const JavaMethod> describe(const Object& header, const Object& body, const JavaClass& holder);

  const ProcessMemory& memory_;
  image::ScriptImage& functions_;
  const Layout& layout_;
  absl::flat_hash_map<uint64_t, Known> methods_;
  absl::flat_hash_map<uint64_t, JavaClass> classes_;  // By the address of the constant pool.
  uint64_t last_serial_ = 0;
  uint64_t purge_count_ = 0;
  size_t held_bytes_ = 0;
};

}  // namespace sonde::runtimes::hotspot
