// The table in which a Go program keeps its functions' names, lines, inlined calls and frame sizes (.gopclntab), in the
// formats of Go 1.18 and later. The runtime needs it, so it survives stripping.
#pragma once
#include "image/elf/elf_file.h"
#include "image/image.h"

namespace sonde::image {

class GoTable {
 public:
  struct Function {
    CodeRange range;
    std::string_view name;
    bool starts_stack = false;
    bool switches_stacks = false;
    ByteSpan description;  // To the end of the table.
  };

  GoTable() = default;
  // A table that is not understood is empty. `text` is the start of the code, if the table may not hold that itself.
  explicit GoTable(ByteSpan table, LinkAddress text = {});

  bool empty() const { return count_ == 0; }
  std::optional<Function> find(LinkAddress address) const;
  std::vector<Symbol> symbols() const;
  std::optional<uint64_t> frame_size(const Function& function, LinkAddress address) const;

  // The trees of inlined calls lie outside the table. Takes these bytes as their start if they read as that.
  bool try_function_data(ByteSpan data);
  std::vector<SourceFrame> frames_at(LinkAddress address) const;  // As Image::source_frames.

 private:
  struct InlinedCall {
    uint32_t name = 0;
    uint32_t offset = 0;  // Of an instruction in the function that has the position of the call.
  };

  std::optional<Function> function(uint32_t row) const;
  std::optional<int32_t> value_at(uint32_t values, const Function& function, LinkAddress address,
                                  uint64_t* steps_left = nullptr) const;
  std::optional<int32_t> inline_index(const Function& function, LinkAddress address) const;
  std::optional<InlinedCall> inlined_call(const Function& function, int32_t index) const;
  SourceFrame position_at(const Function& function, LinkAddress address) const;

  LinkAddress text_{};
  uint32_t count_ = 0;
  uint8_t instruction_unit_ = 1;
  bool is_before_1_20_ = false;
  size_t fixed_size_ = 0;  // Of a description, before its two lists.
  ByteSpan names_, units_, files_, values_, functions_, function_data_;
};

GoTable find_go_table(const ElfFile& file);  // Without inlined calls. Empty if the file has no Go code.
void add_go_inlines(const ElfFile& file, GoTable& table);

}  // namespace sonde::image
