#include "image/kallsyms.h"

#include <charconv>
#include <random>

#include "base/lines.h"
#include "image/index/packed_table.h"
#include "image/kernel_core.h"

namespace sonde::image {
namespace {

constexpr uint64_t kernel_page = 4096;
constexpr size_t longest_listing = 1 << 30, longest_listed_line = 64 << 10;

struct KallsymsLine {
  Symbol symbol;
  std::string_view module;
};

std::optional<KallsymsLine> parse_kallsyms_line(std::string_view line) {
  uint64_t address = 0;
  const auto [after, error] = std::from_chars(line.begin(), line.end(), address, 16);
  const std::string_view rest = trim({after, line.end()});
  if (error != std::errc() || rest.size() < 3 || rest.size() > longest_listed_line || !is_space(rest[1]))
    return std::nullopt;
  // Code and writable data, as in perf. Names in '$' and ".L" are the assembler's.
  const char type = rest[0];
  if (const int small = type | 0x20; small != 't' && small != 'w' && small != 'd' && small != 'b') return std::nullopt;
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

class KallsymsImage : public Image {
 public:
  KallsymsImage(std::shared_ptr<const Kallsyms> list, const ListedSymbols& listed, uint64_t shift, const BuildId& id,
                std::shared_ptr<const KernelCore> core)
      : list_(std::move(list)), listed_(listed), shift_(shift), build_id_(id), core_(std::move(core)) {}

  const std::string& path() const override { return list_->path(); }
  const BuildId& build_id() const override { return build_id_; }
  std::optional<LinkAddress> link_address(FileOffset offset) const override {
    return LinkAddress{raw(offset) + shift_};
  }

  const Symbol* symbol_at(LinkAddress address) const override { return listed_.find(address); }

  std::span<const Symbol> symbols() const override { return listed_.all(); }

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
  const ListedSymbols& listed_;
  uint64_t shift_;
  BuildId build_id_;
  std::shared_ptr<const KernelCore> core_;
};

}  // namespace

Result<std::shared_ptr<const Kallsyms>> Kallsyms::parse(std::string_view text, const std::string& path) {
  const auto read = [&](const TakePiece& take) -> Result<> {
    take(text);
    return {};
  };
  return parse(read, path);
}

Result<std::shared_ptr<const Kallsyms>> Kallsyms::parse(const std::function<Result<>(const TakePiece&)>& read,
                                                        const std::string& path) {
  // Pages that are never written cost nothing, and growing would.
  constexpr size_t ample_symbols = 1 << 19, usual_name = 32;
  std::shared_ptr<Kallsyms> list(new Kallsyms(path));
  list->names_.reserve(ample_symbols * usual_name);
  list->entries_[""].reserve(ample_symbols);

  size_t size = 0;
  std::string unread;
  SONDE_TRY(read([&](std::string_view piece) {
    size += piece.size();
    if (size > longest_listing) return false;
    const size_t whole_lines = piece.rfind('\n') + 1;
    if (whole_lines > 0) {
      const size_t first_line = piece.find('\n') + 1;
      list->add_lines(unread.append(piece.substr(0, first_line)));
      list->add_lines(piece.substr(first_line, whole_lines - first_line));
      unread.clear();
    }
    unread += piece.substr(whole_lines);
    return true;
  }));
  if (size > longest_listing)
    return fail("cannot use " + path, "it is larger than 1 GB", "it should be a copy of /proc/kallsyms");
  list->add_lines(unread);
  SONDE_TRY(list->finish());
  return list;
}

void Kallsyms::add_lines(std::string_view text) {
  std::string_view module;
  std::vector<ListedSymbols::Entry>* entries = &entries_[""];
  for (LineReader lines(text); const auto each = lines.next();) {
    const auto line = parse_kallsyms_line(*each);
    if (!line) continue;
    if (line->module != module) entries = &entries_[std::string(module = line->module)];
    const Symbol& symbol = line->symbol;
    entries->push_back({symbol.start, static_cast<uint32_t>(names_.size()), static_cast<uint32_t>(symbol.name.size()),
                        static_cast<uint32_t>(symbol.binding)});
    names_ += symbol.name;
  }
}

Result<> Kallsyms::finish() {
  using Entry = ListedSymbols::Entry;
  names_.resize(align_up(names_.size(), sizeof(uint64_t)));  // An index keeps whole words.
  for (auto& [module, listed] : entries_) {
    if (!std::ranges::is_sorted(listed, {}, &Entry::start)) std::ranges::stable_sort(listed, {}, &Entry::start);
    by_module_.try_emplace(module, listed, names_);
  }
  const auto kernel = listed_for({}).entries();
  if (kernel.empty()) {
    return fail("cannot use " + path_, "it lists no kernel symbols", "it should be a copy of /proc/kallsyms");
  }
  if (raw(kernel.back().start) == 0) {
    return fail("cannot use " + path_, "the kernel hid its addresses from the user who read it",
                "run as root, or set kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1 with sysctl");
  }
  return {};
}

std::shared_ptr<const Kallsyms> Kallsyms::unpack(std::shared_ptr<const Index> index, const std::string& path) {
  using Entry = ListedSymbols::Entry;
  PackedTable table(index->find(0), {});
  const auto numbers = table.take_array<uint64_t>();
  if (numbers.size() != 2) return nullptr;
  const std::string_view names = as_text(index->find(numbers[0]));
  const ByteSpan kernel = index->find(numbers[1]);
  if (names.empty() || kernel.empty()) return nullptr;
  std::shared_ptr<Kallsyms> list(new Kallsyms(path));
  list->index_ = std::move(index);
  list->by_module_.try_emplace(
      "", std::span(reinterpret_cast<const Entry*>(kernel.data()), kernel.size() / sizeof(Entry)), names);
  for (const PackedText module : table.take_array<PackedText>())
    list->by_module_.try_emplace(table.text(module), table.take_array<Entry>(), names);
  return list;
}

// The two large parts are tables of their own, which spares copying them. Another run may keep its own at the same
// time, so their numbers are drawn by chance.
void Kallsyms::pack(const Index& index) const {
  const auto lasts = [](std::string_view module) {
    return !module.empty() && module != "[bpf]" && !module.starts_with("[__builtin__");
  };
  std::random_device chance;
  const uint64_t names_number = std::uniform_int_distribution<uint64_t>(1, UINT64_MAX - 1)(chance);
  TablePacker packer;
  packer.add_array(std::array{names_number, names_number + 1});
  std::vector<PackedText> modules;
  for (const auto& [module, entries] : entries_) {
    if (lasts(module)) modules.push_back(packer.add_text(module));
  }
  packer.add_array(modules);
  for (const auto& [module, entries] : entries_) {
    if (lasts(module)) packer.add_array(entries);
  }
  if (!packer.is_whole()) return;
  index.keep(names_number, as_bytes(names_));
  index.keep(names_number + 1, std::as_bytes(listed_for({}).entries()));
  index.keep(0, packer.finish());
}

const ListedSymbols& Kallsyms::listed_for(std::string_view module) const {
  static const ListedSymbols none({}, {});
  const auto found = by_module_.find(module);
  return found == by_module_.end() ? none : found->second;
}

std::optional<LinkAddress> Kallsyms::address_of(std::string_view name) const { return listed_for({}).address_of(name); }

// A module's code and data lie apart, so the last symbol before the gap seems to cover other modules.
const Symbol* Kallsyms::symbol_at(LinkAddress address) const {
  const Symbol* nearest = nullptr;
  for (const auto& [module, listed] : by_module_) {
    const Symbol* symbol = listed.find(address);
    if (symbol && (!nearest || symbol->start > nearest->start)) nearest = symbol;
  }
  return nearest;
}

bool Kallsyms::has_module_at(std::string_view module, LinkAddress start) const {
  const auto entries = listed_for(module).entries();
  const auto first = std::ranges::lower_bound(entries, start, {}, &ListedSymbols::Entry::start);
  const bool starts_earlier = first != entries.begin() && start - first[-1].start < kernel_page;
  return first != entries.end() && first->start - start < kernel_page && !starts_earlier;
}

std::shared_ptr<const Image> Kallsyms::image(std::string_view module, uint64_t shift, const BuildId& build_id,
                                             std::shared_ptr<const KernelCore> core) const {
  return std::make_shared<KallsymsImage>(shared_from_this(), listed_for(module), shift, build_id, std::move(core));
}

}  // namespace sonde::image
