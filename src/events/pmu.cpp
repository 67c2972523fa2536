#include "events/pmu.h"

#include <fnmatch.h>

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "base/text.h"
#include "kernel/machine.h"
#include "perfdata/features.h"

namespace sonde::events {
namespace {

using perfdata::Attr;

constexpr std::string_view config_word_names[] = {"config", "config1", "config2", "config3", "config4"};
constexpr uint64_t Attr::* config_words[] = {&Attr::config, &Attr::config1, &Attr::config2, &Attr::config3,
                                             &Attr::config4};

// "uncore_imc_10" is ("uncore_imc", 10).
std::pair<std::string_view, uint64_t> split_instance(std::string_view name) {
  const size_t mark = name.rfind('_');
  const auto number = mark == std::string_view::npos ? std::nullopt : parse_unsigned(name.substr(mark + 1));
  return number ? std::pair(name.substr(0, mark), *number) : std::pair(name, uint64_t{0});
}

bool describes_alias(std::string_view file) {
  return file.ends_with(".unit") || file.ends_with(".scale") || file.ends_with(".per-pkg") ||
         file.ends_with(".snapshot");
}

}  // namespace

bool matches_glob(std::string_view pattern, std::string_view text) {
  return ::fnmatch(std::string(pattern).c_str(), std::string(text).c_str(), FNM_CASEFOLD) == 0;
}

std::optional<FormatField> FormatField::parse(std::string_view text) {
  const auto* word = std::ranges::find(config_word_names, take_until(text, ':'));
  const auto bits = parse_cpu_list(text);
  if (word == std::end(config_word_names) || !bits || bits->empty() || bits->back() > 63) return std::nullopt;
  FormatField field{.word = static_cast<int>(word - config_word_names)};
  for (const int bit : *bits) field.mask |= uint64_t{1} << bit;
  return field;
}

uint64_t FormatField::largest_value() const { return UINT64_MAX >> (64 - std::popcount(mask)); }

uint64_t FormatField::get(const Attr& attr) const {
  uint64_t value = 0;
  int place = 0;
  for (uint64_t rest = mask; rest != 0; rest &= rest - 1) {
    value |= (attr.*config_words[word] >> std::countr_zero(rest) & 1) << place++;
  }
  return value;
}

void FormatField::set(Attr& attr, uint64_t value) const {
  uint64_t& target = attr.*config_words[word];
  target &= ~mask;
  for (uint64_t rest = mask; rest != 0; rest &= rest - 1, value >>= 1) target |= (value & 1) << std::countr_zero(rest);
}

Pmu::Pmu(kernel::Kernel& kernel, std::string name, uint32_t type)
    : kernel_(kernel), name_(std::move(name)), type_(type), cpus_(kernel::read_cpu_list(kernel, path("cpus"))) {
  is_core_ = cpus_ || name_ == "cpu";
  if (!is_core_) cpus_ = kernel::read_cpu_list(kernel, path("cpumask"));
}

std::string Pmu::path(std::string_view below) const { return fmt::format("{}/{}/{}", pmu_folder, name_, below); }

bool Pmu::writes_trace() const { return perfdata::is_trace_pmu(name_); }

bool Pmu::answers_to(std::string_view pattern) const {
  constexpr std::string_view prefix = "uncore_";
  for (const std::string_view name : {std::string_view(name_), split_instance(name_).first}) {
    if (matches_glob(pattern, name)) return true;
    if (name.starts_with(prefix) && matches_glob(pattern, name.substr(prefix.size()))) return true;
  }
  return false;
}

const std::vector<std::string>& Pmu::format_names() const {
  return format_names_.get([&] { return kernel::names_in(kernel_, path("format")); });
}

std::optional<FormatField> Pmu::format(std::string_view term) const {
  if (!std::ranges::count(format_names(), term)) return std::nullopt;
  return FormatField::parse(kernel::read_line(kernel_, path(fmt::format("format/{}", term))).value_or(""));
}

std::optional<std::string> Pmu::capability(std::string_view name) const {
  return kernel::read_line(kernel_, path(fmt::format("caps/{}", name)));
}

std::optional<uint64_t> Pmu::sink_id(std::string_view name) const {
  return parse_unsigned(kernel::read_line(kernel_, path(fmt::format("sinks/{}", name))).value_or(""));
}

const std::vector<std::string>& Pmu::alias_names() const {
  return alias_names_.get([&] {
    auto names = kernel::names_in(kernel_, path("events"));
    std::erase_if(names, describes_alias);
    return names;
  });
}

std::optional<Alias> Pmu::alias(std::string_view name) const {
  const auto found =
      std::ranges::find_if(alias_names(), [&](auto& known) { return equals_ignoring_case(known, name); });
  if (found == alias_names().end()) return std::nullopt;
  const auto read = [&](std::string_view suffix) {
    return kernel::read_line(kernel_, path(fmt::format("events/{}{}", *found, suffix))).value_or("");
  };
  return Alias{.name = *found,
               .terms = read(""),
               .unit = read(".unit"),
               .scale = parse_real(read(".scale")).value_or(1),
               .per_package = read(".per-pkg") == "1",
               .is_snapshot = read(".snapshot") == "1"};
}

const Pmu* PmuSet::find(const std::string& name) {
  const auto [entry, is_new] = loaded_.try_emplace(name);
  if (is_new) {
    const auto type = kernel::read_number(kernel_, fmt::format("{}/{}/type", pmu_folder, name));
    if (type) entry->second = std::make_unique<Pmu>(kernel_, name, static_cast<uint32_t>(*type));
  }
  return entry->second.get();
}

std::vector<const Pmu*> PmuSet::all() {
  if (!all_) {
    all_.emplace();
    for (const std::string& name : kernel::names_in(kernel_, std::string(pmu_folder))) {
      if (const Pmu* pmu = find(name)) all_->push_back(pmu);
    }
    std::ranges::stable_sort(*all_, {}, [](const Pmu* pmu) { return split_instance(pmu->name()); });
  }
  return *all_;
}

std::vector<const Pmu*> PmuSet::cores() {
  // A server has hundreds of uncore PMUs, which this spares us from reading.
  if (const Pmu* only = find("cpu")) return {only};
  std::vector<const Pmu*> pmus = all();
  // A hybrid machine whose small cores are all switched off still has their PMU.
  std::erase_if(pmus, [](const Pmu* pmu) { return !pmu->is_core() || pmu->cpus()->empty(); });
  return pmus;
}

std::vector<const Pmu*> PmuSet::matching(std::string_view pattern) {
  if (const Pmu* exact = find(std::string(pattern))) return {exact};
  std::vector<const Pmu*> pmus = all();
  std::erase_if(pmus, [&](const Pmu* pmu) { return !pmu->answers_to(pattern); });
  // Command lines and metrics say "cpu" also where the core PMUs have other names.
  return pmus.empty() && (pattern == "cpu" || pattern == "default_core") ? cores() : pmus;
}

}  // namespace sonde::events
