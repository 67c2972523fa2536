#include "features/kvm/guest_exits.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {
namespace {

class GuestExitFinder {
 public:
  using Hit = profile::TracepointHit;

  GuestExitFinder(profile::TracepointPass& pass, const ExitQuery& query) : pass_(pass), query_(query) {}

  bool listen() {
    using enum ExitQuery::Kind;
    pass_.on_loss([this] { vcpus_.clear(); });
    // On x86 the format has Intel's table and then AMD's.
    names_ = {pass_.value_names("kvm:kvm_exit", "exit_reason"), pass_.value_names("kvm:kvm_exit", "exit_reason", 1),
              pass_.value_names("kvm:kvm_exit", "esr_ec"), pass_.value_names("kvm:kvm_exit", "ret")};
    if (query_.kind == mmio &&
        !pass_.on("kvm:kvm_mmio", "type,gpa", std::bind_front(&GuestExitFinder::access_memory, this)))
      return false;
    if (query_.kind == ioport &&
        !pass_.on("kvm:kvm_pio", "rw,port", std::bind_front(&GuestExitFinder::access_port, this)))
      return false;
    return pass_.on("kvm:kvm_exit", "exit_reason?,isa?,esr_ec?,ret?", std::bind_front(&GuestExitFinder::leave, this)) &&
           pass_.on("kvm:kvm_entry", "vcpu_id?", std::bind_front(&GuestExitFinder::enter, this));
  }

  std::vector<ExitRow> take_rows() {
    std::vector<ExitRow> found;
    found.reserve(rows_.size());
    for (const auto& [cause, row] : std::exchange(rows_, {})) found.emplace_back(row).name = name_of(cause);
    return found;
  }

 private:
  using Cause = std::pair<uint64_t, uint64_t>;  // A table of names and a number in it, or an address and its direction.
  struct Vcpu {
    std::optional<uint64_t> left;
    std::optional<Cause> cause;
    uint64_t start = 0;
    std::optional<uint64_t> end;  // If that is before the next entry.
  };

  void leave(const Hit& hit) {
    constexpr uint64_t amd = 2, arm_trap = 2, intel_reason_bits = 0xffff;
    Vcpu& vcpu = vcpus_[hit.sample.tid] = {.left = hit.sample.time, .start = hit.sample.time};
    if (query_.kind != ExitQuery::Kind::vmexit) return;
    if (hit.has(0)) {
      vcpu.cause = hit.number(1) == amd ? Cause(1, hit.number(0)) : Cause(0, hit.number(0) & intel_reason_bits);
    } else {
      vcpu.cause = hit.number(3) == arm_trap ? Cause(2, hit.number(2)) : Cause(3, hit.number(3));
    }
  }

  // A read is traced when its value has come, and a write before it is done.
  void access_memory(const Hit& hit) {
    constexpr uint64_t read = 1, write = 2;
    Vcpu& vcpu = vcpus_[hit.sample.tid];
    if (hit.number(0) == write) vcpu = {vcpu.left, Cause(hit.number(1), true), hit.sample.time};
    if (hit.number(0) == read && vcpu.left)
      vcpu = {vcpu.left, Cause(hit.number(1), false), *vcpu.left, hit.sample.time};
  }

  void access_port(const Hit& hit) {
    vcpus_[hit.sample.tid] = {.cause = Cause(hit.number(1), hit.number(0) != 0), .start = hit.sample.time};
  }

  void enter(const Hit& hit) {
    const Vcpu vcpu = std::exchange(vcpus_[hit.sample.tid], {});
    if (!vcpu.cause || (query_.pid && query_.pid != hit.sample.pid) || (query_.vcpu && query_.vcpu != hit.number(0)))
      return;
    const uint64_t end = vcpu.end.value_or(hit.sample.time), length = end - std::min(end, vcpu.start);
    ExitRow& row = rows_[*vcpu.cause];
    ++row.count;
    row.total += length;
    row.longest = std::max(row.longest, length);
    row.shortest = std::min(row.shortest, length);
  }

  std::string name_of(Cause cause) const {
    if (query_.kind == ExitQuery::Kind::mmio) return fmt::format("{:#x}:{}", cause.first, cause.second ? "W" : "R");
    if (query_.kind == ExitQuery::Kind::ioport)
      return fmt::format("{:#x}:{}", cause.first, cause.second ? "POUT" : "PIN");
    const auto& names = names_[cause.first];
    const auto found = std::ranges::find(names, cause.second, &std::pair<uint64_t, std::string>::first);
    return found == names.end() ? fmt::format("{:#x}", cause.second) : printable(found->second);
  }

  profile::TracepointPass& pass_;
  const ExitQuery& query_;
  std::array<std::vector<std::pair<uint64_t, std::string>>, 4> names_;
  absl::flat_hash_map<int32_t, Vcpu> vcpus_;  // By thread.
  std::map<Cause, ExitRow> rows_;
};

}  // namespace

std::vector<std::string> guest_exit_tracepoints() {
  return {"kvm:kvm_entry", "kvm:kvm_exit", "kvm:kvm_mmio", "kvm:kvm_pio"};
}

Result<TakeExits> listen_for_exits(profile::TracepointPass& pass, const ExitQuery& query) {
  const auto finder = std::make_shared<GuestExitFinder>(pass, query);
  if (!finder->listen())
    return fail("cannot find guests' exits", "the recording lacks KVM's tracepoints",
                "record with 'sonde kvm stat record'");
  return [finder] { return finder->take_rows(); };
}

}  // namespace sonde::features
