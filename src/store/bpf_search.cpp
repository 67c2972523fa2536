#include "store/bpf_search.h"

#include <elf.h>

#include "image/unwind/registers.h"
#include "kernel/loaded_bpf.h"

namespace sonde::store {
namespace {

uint16_t machine_of_bpf_code(const std::string& architecture) {
  const auto cpu = architecture.empty() ? std::optional(image::host_cpu) : image::unwind_cpu_named(architecture);
  if (!cpu) return EM_NONE;
  return *cpu == image::UnwindCpu::arm64 ? EM_AARCH64 : EM_X86_64;
}

// False if the program has no such function at that address.
bool fill_from_program(const perfdata::BpfProgram& program, uint64_t address, image::BpfCode& code) {
  const std::vector<perfdata::BpfFunction> functions = program.functions();
  const auto function = std::ranges::find_if(functions, [&](const perfdata::BpfFunction& one) {
    return one.address == address && one.size == code.size && (one.name == code.name || one.other_name == code.name);
  });
  if (function == functions.end()) return false;
  code.address = address;
  code.bytes.assign(function->code.begin(), function->code.end());
  for (const perfdata::BpfFunction& other : functions) {
    if (other.address != address) code.siblings.push_back({other.address, other.name});
  }
  for (const perfdata::BpfLine& line : program.lines()) {
    // The compiler gives the number 0 to instructions that several lines share. They stay with the line before.
    if (line.address - address >= code.size || line.number == 0) continue;
    constexpr size_t longest_text = 1024;
    code.lines.push_back({line.address - address, std::string(line.file.substr(0, longest_text)), line.number,
                          std::string(line.text.substr(0, longest_text))});
  }
  std::ranges::stable_sort(code.lines, {}, &image::BpfCode::Line::offset);
  return true;
}

void fill_from_running_kernel(image::BpfCode& code) {
  const kernel::LoadedBpf& loaded = kernel::real_loaded_bpf();
  for (auto id = loaded.next_id(0); id; id = loaded.next_id(*id)) {
    auto program = loaded.program(*id);
    if (!program) continue;
    const std::vector<perfdata::BpfFunction> functions = program->functions();
    if (std::ranges::count(functions, code.address, &perfdata::BpfFunction::address) == 0) continue;
    if (auto table = loaded.types(program->info.btf_id)) {
      program->types = std::make_shared<const perfdata::BpfTypes>(*std::move(table));
    }
    fill_from_program(*program, code.address, code);
    return;
  }
}

}  // namespace

BpfSearch::BpfSearch(const perfdata::Features& features)
    : features_(features.byte_order()), machine_(machine_of_bpf_code(features.text(perfdata::Feature::arch))) {
  for (const perfdata::Feature feature : {perfdata::Feature::bpf_program_info, perfdata::Feature::bpf_btf}) {
    features_.append(feature, features.bytes(feature));
  }
}

BpfSearch::Index BpfSearch::read_index() const {
  Index index;
  for (const auto& [id, program] : perfdata::decode_bpf_programs(features_)) {
    for (const perfdata::BpfFunction& function : program->functions()) {
      const Recorded recorded{function.address, program};
      index.emplace(std::pair(function.name, function.size), recorded);
      if (function.other_name != function.name) index.emplace(std::pair(function.other_name, function.size), recorded);
    }
  }
  return index;
}

image::BpfCode BpfSearch::find(const std::string& name, uint64_t address, uint64_t size) const {
  image::BpfCode code{name, address, size, machine_};
  if (!name.starts_with("bpf_prog_")) return code;
  const auto [first, last] = index_.get([this] { return read_index(); }).equal_range({name, size});
  if (first == last) {
    fill_from_running_kernel(code);
    return code;
  }
  // Another load of the same program serves as well.
  const auto exact = std::find_if(first, last, [&](const auto& entry) { return entry.second.address == address; });
  const Recorded& recorded = (exact == last ? first : exact)->second;
  fill_from_program(*recorded.program, recorded.address, code);
  return code;
}

}  // namespace sonde::store
