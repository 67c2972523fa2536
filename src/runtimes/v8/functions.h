// The names, files and lines of JavaScript functions.
#pragma once
#include "image/script/script_image.h"
#include "runtimes/v8/heap.h"

namespace sonde::runtimes::v8 {

// V8 knows a place by its character, and works out lines only when asked. So they are counted here, in the source, of
// which nothing else is kept.
struct ScriptLines {
  uint32_t first = 0;  // 0 if the source could not be read.
  std::vector<uint32_t> ends;

  uint32_t line_of(int32_t character) const;  // 0 if it is not known.
};

struct Function {
  image::PlacedFunction place;
  std::shared_ptr<const ScriptLines> lines;

  RuntimeAddress address_at(int32_t character) const { return place.address_of_line(lines->line_of(character)); }
  RuntimeAddress first_address() const { return place.address_of_line(place.first_line); }
};

class Functions {
 public:
  Functions(Heap& heap, image::ScriptImage& image) : heap_(heap), image_(image) {}

  // Nothing unless the object is the shared information of a script's function.
  std::optional<Function> find(const Object& shared_info);
  // Whether so much is kept that all should be forgotten, with the Functions that were given out.
  bool is_full() const;
  void clear();

 private:
  struct Script {
    std::string file;
    std::shared_ptr<const ScriptLines> lines;
    absl::flat_hash_map<int32_t, image::PlacedFunction> functions;  // By their numbers in it.
  };
  struct Declaration {
    std::string name;
    int32_t start = 0, end = 0;
  };

  Script* script_of(const Object& shared_info);
  ScriptLines count_lines(const Object& script);
  std::optional<Declaration> declaration_in_scope(const Object& scope);
  std::optional<Declaration> declaration_without_code(const Object& name, const Object& data);
  std::optional<std::string> name_at(std::optional<uint64_t> pointer);

  Heap& heap_;
  image::ScriptImage& image_;
  // An isolate never uses a script's number again, and no two isolates have one address.
  absl::flat_hash_map<std::pair<uint64_t, int32_t>, Script> scripts_;
  size_t memory_size_ = 0;
};

// What a script's name says of its file.
std::string file_of_script(std::string_view name);

}  // namespace sonde::runtimes::v8
