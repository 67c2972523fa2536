#include "events/sample_condition.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"

namespace sonde::events {
namespace {

struct FilteredField {
  std::string_view name;
  uint64_t (*of)(const perfdata::Sample&);
  uint64_t needs = 0;  // Any of these bits of sample_type.
  std::string_view record_option;
  std::string_view words;  // For its values, as "load=2 store=4".
};

template <auto member>
uint64_t sample_member(const perfdata::Sample& sample) {
  return sample.*member;
}

template <int shift, int width>
uint64_t source_bits(const perfdata::Sample& sample) {
  return sample.data_src >> shift & ((1 << width) - 1);
}

uint64_t snoop_bits(const perfdata::Sample& sample) {
  return source_bits<19, 5>(sample) | source_bits<38, 2>(sample) << 5;
}

std::span<const FilteredField> filtered_fields() {
  using namespace perfdata::sample_field;
  using perfdata::Sample;
  static constexpr FilteredField fields[] = {
      {"ip", sample_member<&Sample::ip>},
      {"pid", sample_member<&Sample::pid>},
      {"tid", sample_member<&Sample::tid>},
      {"period", sample_member<&Sample::period>},
      {"id", sample_member<&Sample::id>, id | identifier, "--sample-identifier"},
      {"cpu", sample_member<&Sample::cpu>, cpu, "--sample-cpu"},
      {"time", sample_member<&Sample::time>, perfdata::sample_field::time, "-T"},
      {"addr", sample_member<&Sample::addr>, addr, "-d"},
      {"phys_addr", sample_member<&Sample::phys_addr>, phys_addr, "--phys-data"},
      {"txn", sample_member<&Sample::transaction>, transaction, "--transaction"},
      {"code_pgsz", sample_member<&Sample::code_page_size>, code_page_size, "--code-page-size"},
      {"data_pgsz", sample_member<&Sample::data_page_size>, data_page_size, "--data-page-size"},
      {"weight", sample_member<&Sample::weight>, weight | weight_struct, "-W"},
      {"weight1", sample_member<&Sample::weight>, weight | weight_struct, "-W"},
      {"weight2", sample_member<&Sample::weight2>, weight_struct, "-W"},
      {"ins_lat", sample_member<&Sample::weight2>, weight_struct, "-W"},
      {"weight3", sample_member<&Sample::weight3>, weight_struct, "-W"},
      {"retire_lat", sample_member<&Sample::weight3>, weight_struct, "-W"},
      {"p_stage_cyc", sample_member<&Sample::weight3>, weight_struct, "-W"},
      {"mem_op", source_bits<0, 5>, data_src, "-d", "na=1 load=2 store=4 pfetch=8 exec=16"},
      {"mem_lvl", source_bits<33, 4>, data_src, "-d",
       "l1=1 l2=2 l3=3 l4=4 cxl=9 io=10 any_cache=11 lfb=12 ram=13 pmem=14 na=15"},
      {"mem_snoop", snoop_bits, data_src, "-d", "na=1 none=2 hit=4 miss=8 hitm=16 fwd=32 peer=64"},
      {"mem_remote", source_bits<37, 1>, data_src, "-d", "remote=1"},
      {"mem_lock", source_bits<24, 2>, data_src, "-d", "na=1 locked=2"},
      {"mem_dtlb", source_bits<26, 7>, data_src, "-d",
       "na=1 hit=2 miss=4 l1_hit=10 l1_miss=12 l2_hit=18 l2_miss=20 any_hit=26 any_miss=28 walk=32 fault=64"},
      {"mem_blk", source_bits<40, 3>, data_src, "-d", "na=1 by_data=2 by_addr=4"},
      {"mem_hops", source_bits<43, 3>, data_src, "-d", "hops0=1 hops1=2 hops2=3 hops3=4"},
  };
  return fields;
}

template <typename Relation>
bool are_related(uint64_t a, uint64_t b) {
  return Relation()(a, b) != 0;
}

constexpr std::pair<std::string_view, bool (*)(uint64_t, uint64_t)> filter_relations[] = {
    {"==", are_related<std::equal_to<>>},      {"!=", are_related<std::not_equal_to<>>},
    {">=", are_related<std::greater_equal<>>}, {"<=", are_related<std::less_equal<>>},
    {">", are_related<std::greater<>>},        {"<", are_related<std::less<>>},
    {"&", are_related<std::bit_and<>>}};

Result<const FilteredField*> find_filtered_field(const std::string& name, const perfdata::Attr& attr) {
  const auto field = std::ranges::find(filtered_fields(), name, &FilteredField::name);
  if (field != filtered_fields().end()) {
    if (field->needs == 0 || attr.samples(field->needs)) return &*field;
    return fail_usage({}, fmt::format("its samples have no '{}'", name), fmt::format("add {}", field->record_option));
  }
  if (name == "uid" || name == "gid" || name == "cgroup")
    return fail_usage({}, fmt::format("samples cannot be filtered by '{}'", name),
                      "choose a user with -u, or a cgroup with -G");
  std::vector<std::string> names;
  for (const FilteredField& each : filtered_fields()) names.emplace_back(each.name);
  return fail_usage({}, fmt::format("a sample has no field '{}'", printable(name)),
                    did_you_mean(name, names, "use ip, pid, tid, cpu, period, addr, weight, mem_op or mem_lvl"));
}

Result<uint64_t> parse_filtered_value(std::string_view text, const FilteredField& field) {
  if (const auto number = parse_unsigned(text)) return *number;
  for (std::string_view number : split_list(field.words, ' ')) {
    if (take_until(number, '=') == text) return *parse_unsigned(number);
  }
  return fail_usage({}, fmt::format("'{}' is no value of '{}'", printable(text), field.name),
                    field.words.empty() ? "give a number" : fmt::format("give a number, or one of: {}", field.words));
}

}  // namespace

Result<SampleCondition::Comparison> SampleCondition::parse_comparison(std::string_view text,
                                                                      const perfdata::Attr& attr) {
  const size_t at = std::min(text.find_first_of("=!<>&"), text.size());
  const auto* relation =
      std::ranges::find_if(filter_relations, [&](const auto& each) { return text.substr(at).starts_with(each.first); });
  if (relation == std::end(filter_relations))
    return fail_usage({}, fmt::format("'{}' is no comparison", printable(text)), "write one such as 'period > 1000'");
  const FilteredField& field = *SONDE_TRY(find_filtered_field(std::string(trim(text.substr(0, at))), attr));
  return Comparison{field.of, relation->second,
                    SONDE_TRY(parse_filtered_value(trim(text.substr(at + relation->first.size())), field))};
}

Result<SampleCondition> SampleCondition::parse(std::string_view text, const perfdata::Attr& attr) {
  // Several --filter options arrive as "(A) && (B)".
  std::string plain = absl::StrReplaceAll(lower_case(text), {{") && (", ","}});
  plain.erase(0, plain.find_first_not_of('('));
  plain.erase(plain.find_last_not_of(')') + 1);
  SampleCondition condition;
  for (const std::string_view clause : split_list(plain)) {
    std::vector<Comparison>& choices = condition.clauses_.emplace_back();
    for (const std::string_view choice : split_list(clause, '|'))
      choices.push_back(SONDE_TRY(parse_comparison(choice, attr)));
    if (choices.empty()) return fail_usage({}, "a comparison is missing beside '||'");
  }
  return condition;
}

bool SampleCondition::is_met_by(const perfdata::Sample& sample) const {
  return std::ranges::all_of(clauses_, [&](const std::vector<Comparison>& choices) {
    return std::ranges::any_of(choices,
                               [&](const Comparison& each) { return each.test(each.field(sample), each.value); });
  });
}

}  // namespace sonde::events
