#include "base/byte_reader.h"
#include "fuzz/targets.h"
#include "image/demangle.h"
#include "image/dwarf/unit_table.h"
#include "image/elf/elf_image.h"
#include "image/jit/jit_elf.h"
#include "image/jit/perf_map.h"
#include "image/kallsyms.h"
#include "image/symbol_table.h"
#include "image/unwind/frame_expression.h"
#include "image/unwind/stack_walker.h"
#include "store/index_file.h"

namespace sonde::fuzz {
namespace {

// Every address is in the one table.
class WholeMap : public image::CodeMap {
 public:
  explicit WholeMap(const image::UnwindTable& table) : table_(table) {}
  image::MappedCode find(RuntimeAddress address) override {
    return {image::MappedCode::Kind::file, &table_, LinkAddress{raw(address)}};
  }

 private:
  const image::UnwindTable& table_;
};

void ask_about_symbols(const image::Image& image) {
  for (const image::Symbol& symbol : image.symbols().first(std::min<size_t>(image.symbols().size(), 50))) {
    image.symbol_at(symbol.start);
    image.source_frames(symbol.start + symbol.size / 2);
  }
}

}  // namespace

// A byte of choices, and three addresses: of the tables, of the code and of the instruction. The rest is the tables,
// and serves as the code, an expression and the stack too.
void unwind(ByteSpan input) {
  ByteReader in(input);
  const auto choices = in.read<uint8_t>();
  const LinkAddress tables{in.read<uint32_t>()}, code{in.read<uint32_t>()};
  const uint64_t instruction = in.read<uint32_t>();
  const ByteSpan bytes = in.rest();
  const auto chosen = [&](int bit) { return choices >> bit & 1 ? bytes : ByteSpan(); };
  const image::UnwindCpu cpu = choices & 1    ? image::UnwindCpu::arm64
                               : choices & 32 ? image::UnwindCpu::x86_32
                                              : image::UnwindCpu::x86_64;
  const image::UnwindTable table({.cpu = cpu,
                                  .eh_frame = {tables, chosen(1)},
                                  .eh_frame_header = {tables, chosen(2).subspan(chosen(2).size() / 2)},
                                  .debug_frame = [&] { return chosen(3); },
                                  .go = image::GoTable(chosen(4), code),
                                  .code = {{code, chosen(6)}},
                                  .is_python = choices >> 7 != 0});
  constexpr uint64_t stack = 0x7000'0000;
  image::ThreadSnapshot thread{.cpu = cpu, .stack = bytes};
  for (unsigned number = 0; number < image::followed_registers; ++number) thread.registers.set(number, stack + 64);
  thread.registers.set(image::register_roles(cpu).stack_pointer, stack);
  image::evaluate_frame_expression(as_text(bytes), thread.registers, {RuntimeAddress{stack}, bytes}, stack);

  WholeMap map(table);
  image::StackWalker walker;
  for (uint64_t step = 0; step < 256; step += 7) {
    thread.registers.set(image::register_roles(cpu).program_counter, instruction + step);
    walker.walk(thread, map);
    require(walker.frames().size() <= image::StackWalker::max_frames);
    table.function_at(LinkAddress{instruction + step});
  }
}

// As a program that is its own .dwp package, and as a symbol's name.
void binary(ByteSpan input) {
  class OwnFile : public image::DebugSource {
   public:
    explicit OwnFile(File file) : file_(std::move(file)) {}
    File installed_debug_file(const image::ElfFile&) const override { return nullptr; }
    File downloaded_debug_file(const image::ElfFile&) const override { return nullptr; }
    File supplement(const image::ElfFile&, const image::SupplementLink&) const override { return nullptr; }
    File split_package(const image::ElfFile&) const override { return file_; }
    image::SourceRoot source_root(const image::ElfFile&) const override { return {}; }
    std::unique_ptr<const Index> index(std::string_view, const image::ElfFile&, const image::ElfFile&) const override {
      return nullptr;
    }
    void warn(const Error&) const override {}

   private:
    File file_;
  };
  image::demangle(as_text(input), input.size() % 2 == 0, {.ada = input.size() % 3 == 0, .haskell = true});
  image::find_embedded_elf(MemoryFile(input).path(), FileOffset{input.size() / 2});
  if (const auto file = image::ElfFile::from_memory({input.begin(), input.end()}, "input"))
    ask_about_symbols(image::ElfImage(*file, std::make_unique<OwnFile>(*file)));
  image::GoTable table(input, LinkAddress{1});
  table.try_function_data(input);
  for (const image::Symbol& symbol : table.symbols()) table.frames_at(symbol.start);
}

// As a file of the index, and as a table whose checksum is right.
void kept_index(ByteSpan input) {
  const Bytes aligned(input.begin(), input.end());
  store::IndexFile(aligned, 0).find(0);
  const image::UnitTable unit(aligned, aligned);
  const image::SymbolTable symbols = image::SymbolTable::unpack(aligned, aligned);
  for (size_t at = 0; at + 8 <= std::min<size_t>(input.size(), 512); at += 8) {
    const auto address = load<LinkAddress>(input.data() + at);
    for (const image::SourceFrame& frame : unit.frames_at(address)) require(frame.function.size() <= input.size());
    if (const image::Symbol* symbol = symbols.find(address)) require(symbol->name.size() <= input.size());
  }
}

// As a jitdump, a perf map and a list of kernel symbols.
void jit(ByteSpan input) {
  Output said;
  Notes notes(said);
  const MemoryFile file(input);
  if (const auto dump = image::JitDump::open(file.path())) {
    ask_about_symbols(**dump);
    for (const image::JitPlacement& placement : (*dump)->placements()) (*dump)->place_of(placement.start, 1);
    if ((*dump)->byte_order() != ByteOrder::native) return;
    for (const image::JitFunction& function : (*dump)->functions()) image::make_jit_elf(**dump, function, {});
  } else if (const auto map = image::open_perf_map(file.path(), notes)) {
    ask_about_symbols(**map);
  }
  if (const auto list = image::Kallsyms::parse(as_text(input), "list")) {
    ask_about_symbols(*(*list)->image({}, 0, {}));
  }
}

}  // namespace sonde::fuzz
