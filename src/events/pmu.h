// A source of events, as sysfs describes it. Its files are read when they are first needed.
#pragma once
#include <map>

#include "base/lazy.h"
#include "kernel/kernel.h"

namespace sonde::events {

constexpr std::string_view pmu_folder = "/sys/bus/event_source/devices";

// The bits of one of an attr's config words that a term fills, lowest first.
struct FormatField {
  int word = 0;
  uint64_t mask = 0;

  // From text such as "config:0-7,32-35".
  static std::optional<FormatField> parse(std::string_view text);
  uint64_t largest_value() const;
  uint64_t get(const perfdata::Attr& attr) const;
  void set(perfdata::Attr& attr, uint64_t value) const;
};

// A name for a list of terms.
struct Alias {
  std::string name;
  std::string terms;
  std::string unit;
  double scale = 1;
  bool per_package = false;
  bool is_snapshot = false;
  std::string description;
  std::string topic;
};

class Pmu {
 public:
  Pmu(kernel::Kernel& kernel, std::string name, uint32_t type);

  const std::string& name() const { return name_; }
  uint32_t type() const { return type_; }
  bool is_core() const { return is_core_; }
  bool is_uncore() const { return cpus_ && !is_core_ && !writes_trace(); }
  // It writes packets to an AUX area instead of samples.
  bool writes_trace() const;
  const std::optional<std::vector<int>>& cpus() const { return cpus_; }

  // "uncore_imc_0" also answers to "uncore_imc", "imc_0", "imc" and globs of them.
  bool answers_to(std::string_view pattern) const;

  std::optional<FormatField> format(std::string_view term) const;
  const std::vector<std::string>& format_names() const;
  std::optional<std::string> capability(std::string_view name) const;
  std::optional<uint64_t> sink_id(std::string_view name) const;  // Of a place where CoreSight can put its trace.

  const std::vector<std::string>& alias_names() const;
  std::optional<Alias> alias(std::string_view name) const;  // In any letter case.

 private:
  std::string path(std::string_view below) const;

  kernel::Kernel& kernel_;
  std::string name_;
  uint32_t type_;
  bool is_core_ = false;
  std::optional<std::vector<int>> cpus_;
  Lazy<std::vector<std::string>> format_names_, alias_names_;
};

class PmuSet {
 public:
  explicit PmuSet(kernel::Kernel& kernel) : kernel_(kernel) {}

  // Numbered PMUs are in the order of their numbers.
  std::vector<const Pmu*> all();
  std::vector<const Pmu*> cores();  // Several on a hybrid machine, and none without hardware counters.
  std::vector<const Pmu*> matching(std::string_view pattern);
  const Pmu* find(const std::string& name);

 private:
  kernel::Kernel& kernel_;
  std::map<std::string, std::unique_ptr<Pmu>> loaded_;
  std::optional<std::vector<const Pmu*>> all_;
};

bool matches_glob(std::string_view pattern, std::string_view text);

}  // namespace sonde::events
