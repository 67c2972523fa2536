// CoreSight's ETMv4 and ETE traces of 64-bit code, through OpenCSD.
#include "itrace/decoder.h"

#if __has_include(<opencsd/c_api/opencsd_c_api.h>)
#include <opencsd/c_api/opencsd_c_api.h>

#include "base/shared_library.h"
#include "itrace/branch_note.h"
#include "itrace/control_flow.h"
#include "itrace/traced_code.h"

namespace sonde::itrace {
namespace {

struct OpenCsd : SharedLibrary {
  OpenCsd() : SharedLibrary({"libopencsd_c_api.so.1"}, "libopencsd1") {}
  SONDE_IMPORT(make, ocsd_create_dcd_tree);
  SONDE_IMPORT(release, ocsd_destroy_dcd_tree);
  SONDE_IMPORT(add_unit, ocsd_dt_create_decoder);
  SONDE_IMPORT(set_reader, ocsd_dt_add_callback_trcid_mem_acc);
  SONDE_IMPORT(set_listener, ocsd_dt_set_gen_elem_outfn);
  SONDE_IMPORT(process, ocsd_dt_process_data);
};

// One CPU's tracer, by its registers.
struct TraceUnit {
  uint32_t cpu = 0;
  bool is_ete = false;
  uint32_t config = 0, id = 0, idr0 = 0, idr1 = 0, idr2 = 0, idr8 = 0, architecture = 0;
  uint64_t sink = 0;  // Ids differ only among the units that share one.
};

Result<std::vector<TraceUnit>> units_of(const StoredTrace& trace) {
  constexpr uint64_t etm4 = 0x4040404040404040, ete = 0x5050505050505050, first_layout_registers = 7;
  const bool counts_registers = trace.setting(0) > 0;
  std::vector<TraceUnit> units;
  for (size_t at = 3; at < trace.setting_count() && units.size() < static_cast<uint32_t>(trace.setting(1));) {
    const uint64_t kind = trace.setting(at);
    if (kind != etm4 && kind != ete) return fail({}, "it is from a tracer that is older than ETMv4");
    const auto cpu = static_cast<uint32_t>(trace.setting(at + 1));
    const size_t count = counts_registers ? static_cast<uint16_t>(trace.setting(at + 2)) : first_layout_registers;
    at += counts_registers ? 3 : 2;
    const auto value = [&](size_t index) { return static_cast<uint32_t>(trace.setting(at + index)); };
    TraceUnit& unit = units.emplace_back(
        TraceUnit{cpu, kind == ete, value(0), value(1) & 0x7f, value(2), value(3), value(4), value(5), value(7)});
    if (const auto given = trace.hardware_id(cpu)) std::tie(unit.id, unit.sink) = std::pair(*given & 0x7f, *given >> 8);
    at += count;
  }
  if (units.empty()) return fail({}, "it describes no tracer");
  return units;
}

uint32_t flags_of(const ocsd_generic_trace_elem& range) {
  using namespace branch_flag;
  if (!range.last_instr_exec || (range.last_i_type != OCSD_INSTR_BR && range.last_i_type != OCSD_INSTR_BR_INDIRECT))
    return 0;
  if (range.last_i_subtype == OCSD_S_INSTR_BR_LINK) return branch | call;
  if (range.last_i_subtype == OCSD_S_INSTR_V8_RET) return branch | back;
  if (range.last_i_subtype == OCSD_S_INSTR_V8_ERET) return branch | back | interrupt;
  return branch | (range.last_instr_cond ? conditional : uint32_t{0});
}

// Each stretch that the kernel announced stands alone, and has the time of its end.
class CoresightDecoder : public Decoder {
 public:
  struct Shared {
    const OpenCsd& library;
    const StoredTrace& trace;
    std::vector<TraceUnit> units;
    std::shared_ptr<FlowEvents> events;
    TracedCode code;
  };

  CoresightDecoder(std::shared_ptr<Shared> shared, const TraceQueue& queue)
      : shared_(std::move(shared)), queue_(queue) {}

  bool step() override {
    if (done_ == bytes_.size()) return open_stretch();
    constexpr size_t bytes_in_step = 256;  // Whole frames.
    uint32_t used = 0;
    const auto response =
        library_.process(tree_.get(), OCSD_OP_DATA, done_, std::min(bytes_in_step, bytes_.size() - done_),
                         reinterpret_cast<const uint8_t*>(bytes_.data() + done_), &used);
    const bool is_stuck = !OCSD_DATA_RESP_IS_CONT(response) || used == 0;
    if (is_stuck) shared_->events->writer.note_gap("a packet is damaged");
    done_ = is_stuck ? bytes_.size() : done_ + used;
    if (done_ < bytes_.size()) return true;
    if (!is_stuck) library_.process(tree_.get(), OCSD_OP_EOT, 0, 0, nullptr, nullptr);
    for (auto& [id, source] : sources_) source.pause();
    return true;
  }

 private:
  struct Source {
    void pause() {
      if (std::exchange(is_running, false)) flow.stop(0);
      interrupted.reset();
    }

    ControlFlow flow;
    TracedThread thread;
    bool is_running = false;
    std::optional<uint64_t> interrupted;  // Where an exception will return to.
  };

  bool open_stretch() {
    if (next_stretch_ == queue_.stretches.size()) return false;
    const TraceQueue::Stretch& stretch = queue_.stretches[next_stretch_++];
    if (stretch.position < read_to_) return true;  // No part is decoded twice.
    read_to_ = stretch.position + std::min(stretch.size, UINT64_MAX - stretch.position);
    time_ = std::max(time_, stretch.origin.time ? stretch.origin.time : shared_->trace.last_time());
    if (!tree_) make_tree(stretch);
    bytes_ = tree_ ? shared_->trace.read_range(queue_, stretch.position, stretch.size) : Bytes();
    done_ = 0;
    if (bytes_.size() < stretch.size) shared_->events->writer.note_gap("a part of it is missing");
    if (tree_) library_.process(tree_.get(), OCSD_OP_RESET, 0, 0, nullptr, nullptr);
    for (auto& [id, source] : sources_) source.thread = {stretch.origin.pid, stretch.origin.tid};
    return true;
  }

  void make_tree(const TraceQueue::Stretch& stretch) {
    is_raw_ = stretch.is_unframed();
    tree_.reset(library_.make(is_raw_ ? OCSD_TRC_SRC_SINGLE : OCSD_TRC_SRC_FRAME_FORMATTED,
                              OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC));
    if (!tree_) return;
    const std::vector<TraceUnit>& units = shared_->units;
    const auto found = std::ranges::find(units, stretch.origin.cpu, &TraceUnit::cpu);
    const TraceUnit& own = found == units.end() ? units.front() : *found;
    add_unit(own);
    for (const TraceUnit& unit : units) {
      if (!is_raw_ && unit.sink == own.sink && !sources_.contains(unit.id)) add_unit(unit);
    }
    library_.set_reader(tree_.get(), 0, UINT64_MAX, OCSD_MEM_SPACE_ANY, read_code, this);
    library_.set_listener(tree_.get(), listen, this);
  }

  void add_unit(const TraceUnit& unit) {
    const ocsd_etmv4_cfg etm{unit.idr0,
                             unit.idr1,
                             unit.idr2,
                             unit.idr8,
                             0,
                             0,
                             0,
                             0,
                             0,
                             unit.config,
                             unit.id,
                             (unit.idr1 >> 4 & 0xf) >= 4 ? ARCH_AA64 : ARCH_V8,
                             profile_CortexA};
    const ocsd_ete_cfg ete{unit.idr0,   unit.idr1, unit.idr2, unit.idr8,      unit.architecture,
                           unit.config, unit.id,   ARCH_AA64, profile_CortexA};
    uint8_t id = 0;
    if (library_.add_unit(tree_.get(), unit.is_ete ? OCSD_BUILTIN_DCD_ETE : OCSD_BUILTIN_DCD_ETMV4I,
                          OCSD_CREATE_FLG_FULL_DECODER, unit.is_ete ? static_cast<const void*>(&ete) : &etm,
                          &id) != OCSD_OK) {
      return shared_->events->writer.note_gap("a CPU's tracer is not understood");
    }
    sources_.try_emplace(unit.id, Source{{shared_->events, unit.cpu}});
  }

  Source* source_of(uint8_t id) {
    const auto found = is_raw_ ? sources_.begin() : sources_.find(id);
    return found == sources_.end() ? nullptr : &found->second;
  }

  void take(Source& source, const ocsd_generic_trace_elem& element) {
    constexpr uint64_t pid_in_context = 1 << 14, pid_in_vmid = 1 << 15;
    const uint64_t config = shared_->events->writer.traced().config;
    const ocsd_pe_context& context = element.context;
    if (element.elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE) {
      execute(source, element);
    } else if (element.elem_type == OCSD_GEN_TRC_ELEM_PE_CONTEXT) {
      if (config & pid_in_vmid ? context.vmid_valid : config & pid_in_context && context.ctxt_id_valid)
        source.thread = shared_->trace.thread_numbered(
            static_cast<int32_t>(config & pid_in_vmid ? context.vmid : context.context_id));
    } else if (element.elem_type == OCSD_GEN_TRC_ELEM_EXCEPTION && element.excep_ret_addr && source.is_running) {
      source.interrupted = element.en_addr;
    } else if (element.elem_type == OCSD_GEN_TRC_ELEM_ADDR_NACC) {
      shared_->events->writer.note_gap(shared_->code.problem());
      source.pause();
      source.flow.lose_track();
    } else if (element.elem_type == OCSD_GEN_TRC_ELEM_TRACE_ON || element.elem_type == OCSD_GEN_TRC_ELEM_NO_SYNC) {
      source.pause();
    }
  }

  void execute(Source& source, const ocsd_generic_trace_elem& range) {
    constexpr uint32_t size = 4, most_instructions = 1 << 20;
    if (range.isa != ocsd_isa_aarch64 || range.num_instr_range > most_instructions) {
      shared_->events->writer.note_gap("only 64-bit code is followed");
      return source.pause();
    }
    source.flow.place(source.thread, time_);
    if (!std::exchange(source.is_running, true)) source.flow.start(range.st_addr);
    if (source.interrupted) source.flow.interrupt(*std::exchange(source.interrupted, {}), range.st_addr);
    for (uint64_t i = 0; i < range.num_instr_range; ++i)
      source.flow.execute(range.st_addr + i * size, size, i + 1 == range.num_instr_range ? flags_of(range) : 0);
  }

  // The library hands back as constant what it was given.
  static CoresightDecoder& self(const void* context) {
    return *static_cast<CoresightDecoder*>(const_cast<void*>(context));
  }

  static ocsd_datapath_resp_t listen(const void* context, ocsd_trc_index_t, uint8_t id,
                                     const ocsd_generic_trace_elem* element) {
    if (Source* source = self(context).source_of(id)) self(context).take(*source, *element);
    return OCSD_RESP_CONT;
  }

  static uint32_t read_code(const void* context, ocsd_vaddr_t address, ocsd_mem_space_acc_t, uint8_t id, uint32_t size,
                            uint8_t* into) {
    CoresightDecoder& decoder = self(context);
    const Source* source = decoder.source_of(id);
    const ByteSpan code = source ? decoder.shared_->code.at(address, source->thread, decoder.time_) : ByteSpan();
    size = std::min<size_t>(size, code.size());
    if (size > 0) std::memcpy(into, code.data(), size);
    return size;
  }

  std::shared_ptr<Shared> shared_;
  const OpenCsd& library_ = shared_->library;
  const TraceQueue& queue_;
  std::map<uint8_t, Source> sources_;  // By trace id.
  std::unique_ptr<void, void (*)(void*)> tree_{nullptr, library_.release};
  bool is_raw_ = false;
  size_t next_stretch_ = 0;
  uint64_t read_to_ = 0;
  Bytes bytes_;
  size_t done_ = 0;
};

}  // namespace

Result<Decoders> decode_coresight(const StoredTrace& trace, const Choice& choice, SampleWriter& writer) {
  const OpenCsd& library = *SONDE_TRY(load_library<OpenCsd>({}));
  if (trace.setting(2)) return fail({}, "snapshots of a trace (-S) are not supported");
  std::vector<TraceUnit> units = SONDE_TRY(units_of(trace));
  constexpr size_t most_ids = 128, most_decoders = 1 << 16;
  if (trace.queues().size() * std::min(units.size(), most_ids) > most_decoders)
    return fail({}, "it has too many buffers");
  const auto shared = std::make_shared<CoresightDecoder::Shared>(CoresightDecoder::Shared{
      library, trace, std::move(units), std::make_shared<FlowEvents>(choice, writer), TracedCode(trace.recording())});
  Decoders decoders;
  for (const auto& [index, queue] : trace.queues())
    decoders.push_back(std::make_unique<CoresightDecoder>(shared, queue));
  return decoders;
}

}  // namespace sonde::itrace

#else

sonde::Result<sonde::itrace::Decoders> sonde::itrace::decode_coresight(const StoredTrace&, const Choice&,
                                                                       SampleWriter&) {
  return fail({}, "this sonde was built without OpenCSD", "install libopencsd-dev, and build it again");
}

#endif
