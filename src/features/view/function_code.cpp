#include "features/view/function_code.h"

#include <fmt/format.h>

#include "base/text.h"
#include "profile/annotation/source_lookup.h"
#include "web/page_data.h"

namespace sonde::features {
namespace {

// Those with a margin around each, and with short gaps closed.
std::vector<uint32_t> lines_around(const std::set<uint32_t>& wanted, size_t line_count) {
  constexpr uint64_t margin = 5, longest_closed_gap = 40;
  std::vector<uint32_t> shown;
  for (const uint64_t line : wanted) {
    const uint64_t next = shown.empty() ? 1 : uint64_t{shown.back()} + 1;
    const bool is_near = !shown.empty() && line <= next + longest_closed_gap;
    const uint64_t last = std::min<uint64_t>(line + margin, line_count);
    for (uint64_t each = is_near ? next : std::max(next, line - std::min(line, margin)); each <= last; ++each)
      shown.push_back(each);
    if (line > line_count) shown.push_back(line);
  }
  return shown;
}

template <typename Costs>
auto most_costly_first(const Costs& costs, const auto& total_of) {
  std::vector<const typename Costs::value_type*> order;
  order.reserve(costs.size());
  for (const auto& entry : costs) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(), [&](const auto* entry) { return total_of(entry->second); });
  return order;
}

double total_of_cost(const CodeCost& cost) { return cost.total; }

void add_code_cost(JsonWriter& json, const CodeCost& cost) {
  json.member("self", cost.self).member("total", cost.total);
}

void add_listed_line(JsonWriter& json, const profile::ListingLine& line, const CodeCost& cost) {
  constexpr std::string_view kinds[] = {"instruction", "source", "inline"};
  const bool is_instruction = line.kind == profile::ListingLine::Kind::instruction;
  json.begin_object().member("kind", kinds[static_cast<size_t>(line.kind)]).member("depth", line.depth);
  json.member("text", is_instruction ? line.short_text : line.text).member("number", line.line_number);
  add_code_cost(json, cost);
  if (is_instruction) json.member("offset", line.offset).member("isTarget", line.is_jump_target);
  if (line.jump_line != profile::ListingLine::none) json.member("jump", line.jump_line);
  if (const resolve::Dso* dso = line.callee ? line.callee->identity().dso : nullptr) {
    json.key("callee").begin_object().member("name", line.callee->name());
    json.member("binary", printable(dso->short_name())).end_object();
  }
  json.end_object();
}

}  // namespace

FunctionCode::FunctionCode(const command::ReadStacks& stacks, const profile::ListingSources& sources,
                           std::vector<double> amounts,
                           const std::function<bool(const profile::StackFrame&)>& is_wanted)
    : sources_(sources) {
  const std::vector<profile::StackFrame>& frames = stacks.profile.frames;
  std::vector<uint32_t> copies(frames.size(), other_function);
  absl::flat_hash_map<const resolve::Function*, uint32_t> numbers;
  for (size_t index = 0; index < frames.size(); ++index) {
    const auto place = is_wanted(frames[index]) ? stacks.places.find(frames[index]) : stacks.places.end();
    const resolve::Dso* dso = place == stacks.places.end() ? nullptr : sources.frames[place->second].dso;
    if (!dso) continue;
    if (!dso_) dso_ = dso;
    const resolve::Function* holder = sources.frames.function(place->second);
    const auto [number, is_new] = numbers.try_emplace(holder, holders_.size());
    copies[index] = number->second;
    if (!is_new) continue;
    holders_.push_back(holder);
    if (!holder || frames[index].is_inlined || !dso->image()) continue;
    const std::vector<image::SourceFrame> start = dso->image()->source_frames(holder->identity().address);
    if (!start.empty()) first_lines_.emplace(start.back().file, start.back().line);
  }
  costs_ = add_up_function(stacks.profile, std::move(amounts), copies);
}

void FunctionCode::add_file(JsonWriter& json, std::string_view path, const Lines& lines,
                            std::vector<Error>& problems) const {
  const size_t known_problems = problems.size();
  const store::SourceFile* file = profile::find_source(path, *dso_, sources_, problems);
  std::set<uint32_t> wanted;
  for (const auto& [number, cost] : lines) wanted.insert(number);
  for (const auto& [first_path, number] : first_lines_) {
    if (file && first_path == path && number != 0) wanted.insert(number);
  }
  const bool has_line_zero = wanted.erase(0) > 0;
  std::vector<uint32_t> shown = lines_around(wanted, file ? file->line_count() : 0);
  if (has_line_zero) shown.push_back(0);

  json.begin_object().member("path", path).member("isChanged", file && problems.size() > known_problems);
  json.key("lines").array(shown, [&](uint32_t number) {
    constexpr size_t longest_line = 1000;
    const auto found = lines.find(number);
    const LineCost none, &cost = found == lines.end() ? none : found->second;
    json.begin_object().member("number", number);
    json.member("text", file ? profile::without_tabs(file->line(number).substr(0, longest_line)) : "");
    add_code_cost(json, cost);
    json.key("calls").array(most_costly_first(cost.calls, total_of_cost), [&](const auto* call) {
      const auto& [name, binary, is_inlined] = call->first;
      json.begin_object().member("name", name).member("binary", binary).member("isInlined", is_inlined);
      json.member("total", call->second.total).end_object();
    });
    json.end_object();
  });
  json.end_object();
}

void FunctionCode::add_source(JsonWriter& json) const {
  const auto total_of_file = [](const Lines& lines) {
    double sum = 0;
    for (const auto& [number, cost] : lines) sum += cost.total;
    return sum;
  };
  std::vector<Error> problems;
  if (costs_.files.size() == 1 && costs_.files.contains("")) {
    problems.push_back({"no source line is known",
                        printable(dso_->short_name()) + " has no debug info for this function",
                        "build with -g, install its debug symbols, or set DEBUGINFOD_URLS"});
  }
  json.begin_object().key("files").array(most_costly_first(costs_.files, total_of_file), [&](const auto* file) {
    add_file(json, file->first, file->second, problems);
  });
  web::add_errors(json.key("problems"), problems);
  json.end_object();
}

void FunctionCode::add_instructions(JsonWriter& json, size_t copy) const {
  auto copies = most_costly_first(costs_.copies, total_of_cost);
  std::erase_if(copies, [&](const auto* entry) { return !holders_[entry->first]; });
  json.begin_object().key("copies").array(copies, [&](const auto* entry) {
    json.begin_object().member("name", holders_[entry->first]->name());
    add_code_cost(json, entry->second);
    json.end_object();
  });
  const auto* chosen = copies.empty() ? nullptr : copies[std::min(copy, copies.size() - 1)];
  Result<profile::Listing> listing =
      chosen ? profile::make_listing(*holders_[chosen->first], sources_)
             : fail("there are no instructions to show", "no sample here is in a function whose bounds are known");
  if (listing && listing->is_script) listing = fail("there are no instructions to show", "this is a script's function");
  if (!listing) {
    web::add_errors(json.key("problems"), std::array{listing.error()});
    json.key("lines").begin_array().end_array().end_object();
    return;
  }

  // A caller's address is the last byte of its call.
  const uint64_t start = raw(holders_[chosen->first]->identity().offset);
  const std::map<uint64_t, CodeCost>& costs = chosen->second.instructions;
  json.key("lines").array(listing->lines, [&](const profile::ListingLine& line) {
    CodeCost sum;
    for (auto at = costs.lower_bound(start + line.offset);
         at != costs.end() && at->first < start + line.offset + line.bytes.size(); ++at)
      sum = {sum.self + at->second.self, sum.total + at->second.total};
    add_listed_line(json, line, sum);
  });
  web::add_errors(json.key("problems"), listing->warnings);
  json.end_object();
}

}  // namespace sonde::features
