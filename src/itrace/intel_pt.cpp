// Intel Processor Trace, through libipt, which exists only for x86.
#include "itrace/decoder.h"

#if __has_include(<intel-pt.h>)
#include <intel-pt.h>

#include "base/shared_library.h"
#include "base/text.h"
#include "itrace/branch_note.h"
#include "itrace/control_flow.h"
#include "itrace/traced_code.h"

namespace sonde::itrace {
namespace {

struct Libipt : SharedLibrary {
  Libipt() : SharedLibrary({"libipt.so.2"}, "libipt2") {}
  SONDE_IMPORT(make, pt_insn_alloc_decoder);
  SONDE_IMPORT(release, pt_insn_free_decoder);
  SONDE_IMPORT(image, pt_insn_get_image);
  SONDE_IMPORT(set_reader, pt_image_set_callback);
  SONDE_IMPORT(synchronize, pt_insn_sync_forward);
  SONDE_IMPORT(instruction, pt_insn_next);
  SONDE_IMPORT(event, pt_insn_event);
  SONDE_IMPORT(time, pt_insn_time);
  SONDE_IMPORT(offset, pt_insn_get_offset);
  SONDE_IMPORT(errata, pt_cpu_errata);
  SONDE_IMPORT(describe, pt_errstr);
};

constexpr std::string_view synchronization = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

// The words of AUXTRACE_INFO.
namespace setting {
enum : size_t { tsc_bit = 5, is_snapshot = 8, is_per_cpu, mtc_period_bits = 11, tsc_per_ctc, ctc_per_tsc, ratio = 15 };
}

uint32_t flags_of(const pt_insn& instruction) {
  using namespace branch_flag;
  const auto opcode = std::ranges::find_if(instruction.raw, [](uint8_t byte) { return (byte & 0xf0) != 0x40; });
  const bool is_extended = opcode != std::end(instruction.raw) && *opcode == 0x0f;  // SYSCALL and its kin.
  switch (instruction.iclass) {
    case ptic_call:
      return branch | call;
    case ptic_return:
      return branch | back;
    case ptic_cond_jump:
      return branch | conditional;
    case ptic_jump:
    case ptic_far_jump:
      return branch;
    case ptic_far_call:
      return branch | call | (is_extended ? branch_flag::syscall : interrupt);
    case ptic_far_return:
      return branch | back | (is_extended ? branch_flag::syscall : interrupt);
    default:
      return 0;
  }
}

class PtDecoder : public Decoder {
 public:
  struct Shared {
    const Libipt& library;
    const StoredTrace& trace;
    pt_config config;
    bool is_timed;
    std::shared_ptr<FlowEvents> events;
    std::shared_ptr<TracedCode> code;
  };

  PtDecoder(Shared shared, const TraceQueue& queue)
      : shared_(std::move(shared)), queue_(queue), flow_(shared_.events, queue.cpu) {
    if (!shared_.is_timed) time_ = shared_.trace.last_time();
  }

  bool step() override {
    if (!decoder_) return open_stretch();
    if (status_ < 0) {
      resynchronize();
      return true;
    }
    thread_ = shared_.trace.thread_at(queue_, time_);
    flow_.place(thread_, time_);
    if (std::exchange(has_event_, false)) apply_event();
    constexpr int instructions_in_step = 4096;
    for (int i = 0; i < instructions_in_step; ++i) {
      if (!advance()) return true;
    }
    // A jump to itself uses up no trace.
    constexpr int most_steps_in_place = 64;
    const uint64_t before = offset_;
    library_.offset(decoder_.get(), &offset_);
    steps_in_place_ = offset_ == before ? steps_in_place_ + 1 : 0;
    if (steps_in_place_ > most_steps_in_place) status_ = -pte_bad_query;
    return true;
  }

 private:
  bool open_stretch() {
    if (next_piece_ == queue_.pieces.size()) return false;
    reference_ = queue_.pieces[next_piece_].reference;
    const bool is_snapshot = shared_.trace.setting(setting::is_snapshot) != 0;
    bytes_ = is_snapshot ? read_snapshots() : shared_.trace.read_stretch(queue_, next_piece_);
    pt_config config = shared_.config;
    config.begin = reinterpret_cast<uint8_t*>(bytes_.data());
    config.end = config.begin + bytes_.size();
    decoder_.reset(library_.make(&config));
    if (!decoder_) return true;
    library_.set_reader(library_.image(decoder_.get()), read_code, this);
    const size_t first = as_text(bytes_).find_first_not_of('\0');
    if (!is_snapshot && first != std::string_view::npos && !as_text(bytes_).substr(first).starts_with(synchronization))
      shared_.events->writer.note_gap("a part of it has lost its beginning");
    status_ = -pte_nosync;
    resynchronize();
    return true;
  }

  // A snapshot that came soon after another repeats the end of that, which is known by its last time stamp.
  Bytes read_snapshots() {
    const auto read = [this](const TraceQueue::Piece& piece) { return shared_.trace.read_piece(piece); };
    Bytes bytes = read(queue_.pieces[next_piece_++]);
    for (; next_piece_ < queue_.pieces.size(); ++next_piece_) {
      const size_t last = as_text(bytes).rfind(synchronization);
      if (last == std::string_view::npos) break;
      const std::string_view end = as_text(bytes).substr(last, as_text(bytes).find_last_not_of('\0') + 1 - last);
      const Bytes later = read(queue_.pieces[next_piece_]);
      const auto* repeat = static_cast<const std::byte*>(::memmem(later.data(), later.size(), end.data(), end.size()));
      if (!repeat) break;
      bytes.resize(last);
      bytes.insert(bytes.end(), repeat, later.data() + later.size());
    }
    return bytes;
  }

  void resynchronize() {
    if (status_ == -pte_eos) return decoder_.reset();
    if (status_ != -pte_nosync) {
      shared_.events->writer.note_gap(status_ == -pte_nomap ? shared_.code->problem()
                                                            : library_.describe(pt_errcode(status_)));
    }
    flow_.lose_track();
    has_event_ = false;
    steps_in_place_ = 0;
    status_ = library_.synchronize(decoder_.get());
    uint64_t ticks = 0;
    if (status_ >= 0 && library_.time(decoder_.get(), &ticks, nullptr, nullptr) >= 0) move_time(ticks);
  }

  // False where the step has to end: at an error, or where the time moves.
  bool advance() {
    if (status_ & pts_event_pending) {
      status_ = library_.event(decoder_.get(), &event_, sizeof event_);
      if (status_ < 0) return false;
      has_event_ = event_.has_tsc && move_time(event_.tsc);
      if (!has_event_) apply_event();
      return !has_event_;
    }
    pt_insn instruction{};
    status_ = library_.instruction(decoder_.get(), &instruction, sizeof instruction);
    if (instruction.size > 0) flow_.execute(instruction.ip, instruction.size, flags_of(instruction));
    // The library reads ahead, so with an event to come, its time is already that of a later one.
    uint64_t ticks = 0;
    return status_ >= 0 && (status_ & pts_event_pending ||
                            library_.time(decoder_.get(), &ticks, nullptr, nullptr) < 0 || !move_time(ticks));
  }

  void apply_event() {
    const auto& of = event_.variant;
    if (event_.type == ptev_enabled) flow_.start(of.enabled.ip);
    if (event_.type == ptev_disabled) flow_.stop(event_.ip_suppressed ? 0 : of.disabled.ip);
    if (event_.type == ptev_async_disabled) flow_.stop_before(of.async_disabled.at);
    if (event_.type == ptev_async_branch)
      flow_.interrupt(of.async_branch.from, event_.ip_suppressed ? 0 : of.async_branch.to);
    if (event_.type == ptev_overflow) {
      shared_.events->writer.note_gap("the CPU's own buffer overflowed");
      flow_.lose_track();
    }
  }

  bool move_time(uint64_t ticks) {
    if (!shared_.is_timed || ticks == std::exchange(ticks_, ticks)) return false;
    // A packet has the low 56 bits of the counter.
    const uint64_t whole = reference_ + (static_cast<int64_t>((ticks - reference_) << 8) >> 8);
    const uint64_t before = time_;
    time_ = std::max(time_, shared_.trace.clock().nanoseconds(whole));
    return time_ != before;
  }

  static int read_code(uint8_t* into, size_t size, const pt_asid*, uint64_t address, void* context) {
    auto& self = *static_cast<PtDecoder*>(context);
    const ByteSpan code = self.shared_.code->at(address, self.thread_, self.shared_.is_timed ? self.time_ : UINT64_MAX);
    if (code.empty()) return -pte_nomap;
    size = std::min(size, code.size());
    std::memcpy(into, code.data(), size);
    return static_cast<int>(size);
  }

  Shared shared_;
  const Libipt& library_ = shared_.library;
  const TraceQueue& queue_;
  ControlFlow flow_;
  TracedThread thread_;
  size_t next_piece_ = 0;
  Bytes bytes_;
  std::unique_ptr<pt_insn_decoder, void (*)(pt_insn_decoder*)> decoder_{nullptr, library_.release};
  int status_ = 0;
  pt_event event_{};
  bool has_event_ = false;  // It waits for its time to come.
  uint64_t reference_ = 0, ticks_ = 0, offset_ = 0;
  int steps_in_place_ = 0;
};

pt_config config_of(const Libipt& library, const StoredTrace& trace, const perfdata::Attr& traced) {
  pt_config config;
  pt_config_init(&config);
  const uint64_t period_bits = trace.setting(setting::mtc_period_bits);
  if (period_bits) config.mtc_freq = (traced.config & period_bits) >> std::countr_zero(period_bits) & 0xf;
  config.cpuid_0x15_ebx = trace.setting(setting::tsc_per_ctc);
  config.cpuid_0x15_eax = trace.setting(setting::ctc_per_tsc);
  config.nom_freq = trace.setting(setting::ratio);
  const std::string cpu = trace.recording().metadata().features.text(perfdata::Feature::cpu_id);
  if (const std::vector<std::string_view> parts = split_list(cpu); parts.size() == 4) {
    const auto number = [&](size_t part) { return static_cast<uint8_t>(parse_unsigned(parts[part]).value_or(0)); };
    config.cpu = {pcv_intel, number(1), number(2), number(3)};
    library.errata(&config.errata, &config.cpu);
  }
  return config;
}

}  // namespace

Result<Decoders> decode_intel_pt(const StoredTrace& trace, const Choice& choice, SampleWriter& writer) {
  const Libipt& library = *SONDE_TRY(load_library<Libipt>({}));
  const bool is_timed = (writer.traced().config & trace.setting(setting::tsc_bit)) != 0 &&
                        writer.traced().samples(perfdata::sample_field::time) && trace.clock().multiplier != 0;
  if (!is_timed && trace.setting(setting::is_per_cpu))
    return fail({}, "it has no time, by which to tell a CPU's threads apart", "record with tsc=1, or --per-thread");
  if (!is_timed && choice.has('i') && choice.is_period_time && choice.period > 0)
    return fail({}, "it has no time to sample by", "count instructions, as in --itrace=i1000i");
  const PtDecoder::Shared shared{library,
                                 trace,
                                 config_of(library, trace, writer.traced()),
                                 is_timed,
                                 std::make_shared<FlowEvents>(choice, writer),
                                 std::make_shared<TracedCode>(trace.recording())};
  Decoders decoders;
  for (const auto& [index, queue] : trace.queues()) decoders.push_back(std::make_unique<PtDecoder>(shared, queue));
  return decoders;
}

}  // namespace sonde::itrace

#else

sonde::Result<sonde::itrace::Decoders> sonde::itrace::decode_intel_pt(const StoredTrace&, const Choice&,
                                                                      SampleWriter&) {
  return fail({}, "this sonde was built without libipt", "install libipt-dev, and build it again");
}

#endif
