#include "image/kallsyms.h"

#include <charconv>

#include "base/lines.h"
#include "image/index/packed_table.h"
#include "image/kernel_core.h"
#include "image/symbol_table.h"

namespace sonde::image {
namespace {

constexpr uint64_t kernel_page = 4096;

struct KallsymsLine {
  Symbol symbol;
  std::string_view module;
};

std::optional<KallsymsLine> parse_kallsyms_line(std::string_view line) {
  uint64_t address = 0;
  const auto [after, error] = std::from_chars(line.begin(), line.end(), address, 16);
  const std::string_view rest = trim({after, line.end()});
  if (error != std::errc() || rest.size() < 3 || !is_space(rest[1])) return std::nullopt;
  // Code and writable data, as in perf. Names in '$' and ".L" are the assembler's.
  const char type = rest[0];
  if (std::string_view("tTwWdDbB").find(type) == std::string_view::npos) return std::nullopt;
  std::string_view name = trim(rest.substr(2));
  if (name.starts_with('$') || name.starts_with(".L")) return std::nullopt;
  std::string_view module;
  if (const size_t bracket = name.ends_with(']') ? name.rfind('[') : std::string::npos; bracket != std::string::npos) {
    module = name.substr(bracket);
    name = trim(name.substr(0, bracket));
  }
  const char strong_binding = type < 'a' ? 'g' : 'l';
  return KallsymsLine{{LinkAddress{address}, 0, name, type == 'W' ? 'w' : strong_binding}, module};
}

// Each symbol reaches to the next, so of several at one address only the last has a size, and that one is shown.
// The last of all gets the rest of its page and one more.
void measure_to_next(std::span<Symbol> sorted) {
  for (size_t index = 0; index < sorted.size(); ++index) {
    const uint64_t start = raw(sorted[index].start);
    sorted[index].size =
        (index + 1 < sorted.size() ? raw(sorted[index + 1].start) : align_up(start, kernel_page) + kernel_page) - start;
  }
}

class KallsymsImage : public Image {
 public:
  KallsymsImage(std::shared_ptr<const Kallsyms> list, std::span<const Symbol> listed, uint64_t shift, const BuildId& id,
                std::shared_ptr<const KernelCore> core)
      : list_(std::move(list)), listed_(listed), shift_(shift), build_id_(id), core_(std::move(core)) {}

  const std::string& path() const override { return list_->path(); }
  const BuildId& build_id() const override { return build_id_; }
  std::optional<LinkAddress> link_address(FileOffset offset) const override {
    return LinkAddress{raw(offset) + shift_};
  }

  const Symbol* symbol_at(LinkAddress address) const override { return find_covering(listed_, address); }

  std::span<const Symbol> symbols() const override { return listed_; }

  Result<Code> code(CodeRange range) const override {
    if (!core_) return fail({}, path() + " has the kernel's names, but not its instructions");
    return core_->read(RuntimeAddress{raw(range.start)}, range.size);
  }

  std::optional<Referent> referent(CodeRange instruction, std::optional<uint64_t> operand) const override {
    const Symbol* symbol = operand ? list_->symbol_at(LinkAddress{*operand}) : nullptr;
    if (!symbol) return std::nullopt;
    if (symbol == symbol_at(LinkAddress{*operand})) return Image::referent(instruction, operand);
    return Referent{symbol->name, *operand - raw(symbol->start)};
  }

 private:
  std::shared_ptr<const Kallsyms> list_;
  std::span<const Symbol> listed_;
  uint64_t shift_;
  BuildId build_id_;
  std::shared_ptr<const KernelCore> core_;
};

}  // namespace

Result<std::shared_ptr<const Kallsyms>> Kallsyms::parse(std::string text, const std::string& path) {
  std::shared_ptr<Kallsyms> list(new Kallsyms(std::move(text), path));
  list->read_lines();
  const std::vector<Symbol>& kernel = list->by_module_[""];
  if (kernel.empty()) {
    return fail("cannot use " + path, "it lists no kernel symbols", "it should be a copy of /proc/kallsyms");
  }
  if (raw(kernel.back().start) == 0) {
    return fail("cannot use " + path, "the kernel hid its addresses from the user who read it",
                "run as root, or set kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1 with sysctl");
  }
  return list;
}

std::shared_ptr<const Kallsyms> Kallsyms::unpack(std::shared_ptr<const Index> index, const std::string& path) {
  PackedTable table(index->find(0), {});
  std::shared_ptr<Kallsyms> list(new Kallsyms({}, path));
  list->index_ = std::move(index);
  for (const PackedText module : table.take_array<PackedText>())
    list->by_module_[table.text(module)] = table.take_symbols();
  return list->by_module_[""].empty() ? nullptr : list;
}

void Kallsyms::pack(const Index& index) const {
  const auto lasts = [](std::string_view module) { return module != "[bpf]" && !module.starts_with("[__builtin__"); };
  TablePacker packer;
  std::vector<PackedText> modules;
  for (const auto& [module, listed] : by_module_) {
    if (lasts(module)) modules.push_back(packer.add_text(module));
  }
  packer.add_array(modules);
  for (const auto& [module, listed] : by_module_) {
    if (lasts(module)) packer.add_symbols(listed);
  }
  if (packer.is_whole()) index.keep(0, packer.finish());
}

void Kallsyms::read_lines() {
  std::string_view module;
  std::vector<Symbol>* symbols = &by_module_[module];
  symbols->reserve(text_.size() / 32);
  for (LineReader lines(text_); const auto text = lines.next();) {
    const auto line = parse_kallsyms_line(*text);
    if (!line) continue;
    if (line->module != module) symbols = &by_module_[module = line->module];
    symbols->push_back(line->symbol);
  }
  for (auto& [name, listed] : by_module_) {
    if (!std::ranges::is_sorted(listed, {}, &Symbol::start)) std::ranges::stable_sort(listed, {}, &Symbol::start);
    measure_to_next(listed);
  }
}

std::optional<LinkAddress> Kallsyms::address_of(std::string_view name) const {
  const std::vector<Symbol>& kernel = by_module_.at("");
  const auto found = std::ranges::find(kernel, name, &Symbol::name);
  return found == kernel.end() ? std::nullopt : std::optional(found->start);
}

// A module's code and data lie apart, so the last symbol before the gap seems to cover other modules.
const Symbol* Kallsyms::symbol_at(LinkAddress address) const {
  const Symbol* nearest = nullptr;
  for (const auto& [module, listed] : by_module_) {
    const Symbol* symbol = find_covering(listed, address);
    if (symbol && (!nearest || symbol->start > nearest->start)) nearest = symbol;
  }
  return nearest;
}

bool Kallsyms::has_module_at(std::string_view module, LinkAddress start) const {
  const auto found = by_module_.find(module);
  if (found == by_module_.end()) return false;
  const auto first = std::ranges::lower_bound(found->second, start, {}, &Symbol::start);
  const bool starts_earlier = first != found->second.begin() && start - first[-1].start < kernel_page;
  return first != found->second.end() && first->start - start < kernel_page && !starts_earlier;
}

std::shared_ptr<const Image> Kallsyms::image(std::string_view module, uint64_t shift, const BuildId& build_id,
                                             std::shared_ptr<const KernelCore> core) const {
  const auto found = by_module_.find(module);
  const auto listed = found == by_module_.end() ? std::span<const Symbol>() : found->second;
  return std::make_shared<KallsymsImage>(shared_from_this(), listed, shift, build_id, std::move(core));
}

}  // namespace sonde::image
