#include "text/call_graph_text.h"

#include <charconv>

#include <fmt/format.h>

#include "profile/tables/call_tree.h"

namespace sonde::text {
namespace {

using profile::CallNode;
using profile::Label;
using profile::Weight;
using Shape = GraphStyle::Shape;

class GraphPrinter {
 public:
  GraphPrinter(std::string& out, const profile::Profile& profile, const GraphStyle& style)
      : out_(out), labels_(profile.labels), style_(style) {}

  void print_tree(const CallNode& root, uint64_t row_period, uint64_t table_period) {
    const size_t size_before = out_.size();
    const CallNode* fork = &root;
    // A trunk that carries the whole row needs no figure.
    if (root.children.size() == 1 && root.children.front().total.period == row_period) {
      fork = &root.children.front();
      const auto trunk = fork->labels.subspan(style_.skips_first);
      if (!trunk.empty()) {
        out_.append(margin_).append("|\n").append(margin_).append("---");
        margin_ += "   ";
      }
      print_stretch(trunk);
    }
    print_branches(*fork, style_.shape == Shape::fractal ? row_period : table_period);
    if (out_.size() > size_before) out_ += '\n';
  }

  void print_stacks(const CallNode& root, uint64_t table_period, uint64_t min_period) {
    std::vector<std::pair<Weight, std::vector<Label>>> stacks;
    std::vector<Label> path;
    collect_stacks(root, std::max<uint64_t>(min_period, 1), path, stacks);
    std::ranges::sort(stacks, [](const auto& a, const auto& b) {
      if (a.first.period != b.first.period) return a.first.period > b.first.period;
      const auto [left, right] = std::ranges::mismatch(a.second, b.second);
      return left != a.second.end() && (right == b.second.end() || *left < *right);  // As perf: the longer first.
    });
    if (style_.max_branches && stacks.size() > style_.max_branches) stacks.resize(style_.max_branches);

    for (const auto& [weight, labels] : stacks) {
      const bool is_flat = style_.shape == Shape::flat;
      out_.append(is_flat ? 11 : 0, ' ');
      print_value(weight, table_period);
      out_ += is_flat ? '\n' : ' ';
      for (const Label& label : labels) {
        out_.append(is_flat ? 16 : 0, ' ');
        print_label(label, is_flat || &label == &labels.back() ? '\n' : ';');
      }
      if (is_flat) out_ += '\n';
    }
  }

 private:
  static constexpr std::string_view gap = "          ";

  static void collect_stacks(const CallNode& node, uint64_t min_period, std::vector<Label>& path,
                             std::vector<std::pair<Weight, std::vector<Label>>>& stacks) {
    path.insert(path.end(), node.labels.begin(), node.labels.end());
    for (const CallNode& child : node.children) collect_stacks(child, min_period, path, stacks);
    if (node.self.period >= min_period) stacks.emplace_back(node.self, path);
    path.resize(path.size() - node.labels.size());
  }

  void print_label(Label label, char end) {
    const auto start = static_cast<ptrdiff_t>(out_.size());
    labels_[label].append_to(out_);
    // Rust's array types and Java's signatures have semicolons.
    if (style_.shape == Shape::folded) std::replace(out_.begin() + start, out_.end(), ';', ':');
    out_ += end;
  }

  // The first goes on with the current line.
  void print_stretch(std::span<const Label> labels) {
    for (const Label& label : labels) {
      if (&label != &labels.front()) out_ += margin_;
      print_label(label, '\n');
    }
  }

  void print_value(const Weight& weight, uint64_t whole) {
    if (style_.value == GraphStyle::Value::percent) {
      append_percent(out_, whole ? 100.0 * static_cast<double>(weight.period) / static_cast<double>(whole) : 0, 0,
                     style_.colours);
    } else {
      out_ += fmt::to_string(style_.value == GraphStyle::Value::period ? weight.period : weight.samples);
    }
  }

  void print_branch_start(char rail, const Weight& weight, uint64_t whole) {
    (out_.append(margin_) += rail).append("--");
    print_value(weight, whole);
    out_ += "--";
  }

  void print_branches(const CallNode& fork, uint64_t whole) {
    const bool is_fractal = style_.shape == Shape::fractal;
    const size_t count = std::min(fork.children.size(), style_.max_branches ? style_.max_branches : SIZE_MAX);
    Weight rest{whole, fork.total.samples - fork.self.samples};
    for (const CallNode& branch : std::span(fork.children).first(count)) {
      rest.period -= branch.total.period;
      rest.samples -= branch.total.samples;
      const bool is_last = &branch == &fork.children.back() && (!is_fractal || rest.period == 0);
      const char rail = is_last ? ' ' : '|';
      out_.append(margin_).append("|").append(gap) += '\n';
      print_branch_start(rail, branch.total, whole);
      const size_t outer_margin = margin_.size();
      (margin_ += rail) += gap;
      print_stretch(branch.labels);
      print_branches(branch, is_fractal ? branch.children_period() : whole);
      margin_.resize(outer_margin);
    }
    if (is_fractal && rest.period != 0 && rest.period != whole) {
      print_branch_start(' ', rest, whole);
      out_ += "[...]\n";
    }
  }

  std::string& out_;
  const std::vector<profile::Cell>& labels_;
  const GraphStyle& style_;
  std::string margin_ = std::string(12, ' ');
};

}  // namespace

void append_percent(std::string& out, double percent, size_t width, bool colours) {
  char buffer[32];
  // Most rows of a large report show nothing but zeros.
  const std::string_view digits =
      percent < 0.004
          ? "0.00"
          : std::string_view(buffer, std::to_chars(buffer, std::end(buffer), percent, std::chars_format::fixed, 2).ptr);
  const bool is_coloured = colours && percent > 0.5;
  if (is_coloured) out += percent < 5 ? "\033[32m" : "\033[31m";
  out.append(width - std::min(width, digits.size() + 1), ' ').append(digits) += '%';
  if (is_coloured) out += "\033[m";
}

void append_call_graph(std::string& out, const profile::Row& row, const profile::Table& table,
                       const profile::Profile& profile, const GraphStyle& style) {
  if (row.graph == profile::Row::no_graph) return;
  const uint64_t table_period = table.totals.front().period;
  const uint64_t row_period = row.measures.front().with_children.period;
  const double min_share = style.min_percent / 100;
  profile::Pruning pruning{.min_share = min_share};
  if (style.shape != Shape::fractal) pruning = {static_cast<uint64_t>(static_cast<double>(table_period) * min_share)};

  const CallNode root = profile::build_call_tree(row, profile, pruning);
  GraphPrinter printer(out, profile, style);
  if (style.shape == Shape::flat || style.shape == Shape::folded) {
    printer.print_stacks(root, table_period, pruning.min_period);
  } else {
    printer.print_tree(root, row_period, table_period);
  }
}

}  // namespace sonde::text
