#include "features/annotate/type_listing.h"

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"
#include "profile/data_types/type_table.h"
#include "resolve/dso.h"

namespace sonde::features {
namespace {

using ColumnHits = std::vector<profile::Weight>;

struct SampledType {
  const profile::Type* type = nullptr;
  std::string path;
  ColumnHits all;
  std::map<uint64_t, ColumnHits> by_offset;
};

class TypePrinter {
 public:
  TypePrinter(Output& out, const SampledType& sampled, const text::AnnotationStyle& style)
      : out_(out), sampled_(sampled), style_(style) {}

  void print() {
    uint64_t samples = 0;
    for (const profile::Weight& column : sampled_.all) samples += column.samples;
    out_.print("Annotate type: '{}' in {} ({} samples):\n{:=<76}\n", sampled_.type->name(), printable(sampled_.path),
               samples, "");
    out_.print("{:>{}} {:>10} {:>10}  field\n",
               style_.shows_period    ? "Period"
               : style_.shows_samples ? "Samples"
                                      : "Percent",
               width() * sampled_.all.size(), "offset", "size");
    print_member({"", 0, sampled_.type, UINT32_MAX}, 0, 0);
    out_.line();
  }

 private:
  size_t width() const { return style_.shows_period ? 12 : 8; }

  void print_member(const profile::Type::Member& member, uint64_t start, size_t depth) {
    constexpr size_t deepest = 12, most_opened = 1000;
    ColumnHits hits(sampled_.all.size());
    for (auto at = sampled_.by_offset.lower_bound(start);
         at != sampled_.by_offset.end() && at->first - start < member.size; ++at) {
      for (size_t column = 0; column < hits.size(); ++column) hits[column] += at->second[column];
    }
    for (size_t column = 0; column < hits.size(); ++column) {
      const double whole = static_cast<double>(std::max<uint64_t>(sampled_.all[column].period, 1));
      out_.print("{:>{}}",
                 style_.shows_period    ? std::to_string(hits[column].period)
                 : style_.shows_samples ? std::to_string(hits[column].samples)
                                        : fmt::format("{:.2f}", 100 * static_cast<double>(hits[column].period) / whole),
                 width());
    }
    // The insides of a member that nothing touched would bury the rest.
    const bool opens = !member.type->members().empty() && depth < deepest &&
                       std::ranges::any_of(hits, &profile::Weight::samples) && ++opened_ < most_opened;
    out_.print(" {:>10} {:#10x}  {:{}}{}\t{}{}\n", start ? fmt::format("{:#x}", start) : "0", member.type->size(), "",
               4 * depth, member.type->name(), member.name, opens ? " {" : ";");
    if (!opens) return;
    for (const profile::Type::Member& inner : member.type->members())
      print_member(inner, start + inner.offset, depth + 1);
    out_.print("{:{}}}};\n", "", width() * hits.size() + 24 + 4 * depth);
  }

  Output& out_;
  const SampledType& sampled_;
  const text::AnnotationStyle& style_;
  size_t opened_ = 0;
};

}  // namespace

Result<> print_sampled_types(Output& out, profile::DataTypes& types,
                             std::span<const profile::SampledFunction* const> functions,
                             std::span<const uint32_t> events, const TypeChoice& choice,
                             const text::AnnotationStyle& style) {
  std::vector<SampledType> sampled;
  std::map<const profile::Type*, size_t> indices;
  uint64_t whole = 0;
  for (const profile::SampledFunction* function : functions) {
    for (const profile::SampledOffset& place : function->places) {
      const size_t column = std::ranges::find(events, place.event) - events.begin();
      if (column == 0) whole += place.hits.period;
      const profile::TypedAccess& access = types.at(function->function, place.offset);
      if (column == events.size() || !access.type) continue;
      const auto [index, is_new] = indices.try_emplace(access.type, sampled.size());
      if (is_new)
        sampled.push_back({access.type, function->function->identity().dso->path(), ColumnHits(events.size())});
      sampled[index->second].all[column] += place.hits;
      sampled[index->second].by_offset.try_emplace(access.offset, events.size()).first->second[column] += place.hits;
    }
  }
  if (sampled.empty()) {
    return fail("no data type is known", "no sample is on an access through a variable that debug info describes",
                "build with -g, and record with 'sonde mem record' or a precise event");
  }
  std::ranges::stable_sort(sampled, {}, [](const SampledType& each) {
    return std::tuple(~each.all.front().period, each.type->name(), each.path, each.type->size());
  });
  std::vector<std::string> others;
  for (const SampledType& each : sampled) {
    const std::string& name = each.type->name();
    const bool is_named = choice.name.empty() || name == choice.name || name.ends_with(" " + choice.name);
    if (!is_named) others.push_back(name);
    if (is_named &&
        100 * static_cast<double>(each.all.front().period) >= choice.min_percent * static_cast<double>(whole))
      TypePrinter(out, each, style).print();
  }
  if (others.size() < sampled.size()) return {};
  return fail(fmt::format("no sample touches the type '{}'", printable(choice.name)), {},
              did_you_mean(choice.name, others, "'sonde report --sort type' lists those that are touched"));
}

}  // namespace sonde::features
