#include "profile/data_types/data_types.h"

#include <elf.h>

#include <fmt/format.h>

#include "profile/data_types/type_tracker.h"
#include "resolve/dso.h"

namespace sonde::profile {

struct DataTypes::State {
  struct Binary {
    Binary(const image::DwarfFiles& files, WorkerPool& pool) : debug(files.debug, files.supplement, pool) {}

    probe::DebugData debug;
    TypeTable types;
    VariablePlaces variables{debug, types};
    std::map<LinkAddress, std::map<uint64_t, DataAccess>> functions;
  };

  DataAccess find(const resolve::Function::Identity& function, uint64_t offset) {
    constexpr uint64_t largest_function = 256 << 10;
    const image::Image* image = function.dso ? function.dso->image() : nullptr;
    if (!image || function.size == 0 || function.size > largest_function) return {};
    const auto [binary, is_new] = binaries.try_emplace({image->path(), image->build_id()});
    if (const image::DwarfFiles files = is_new ? image->dwarf_files() : image::DwarfFiles(); files.debug)
      binary->second = std::make_unique<Binary>(files, pool);
    if (!binary->second) return {};
    const auto [tracked, is_untried] = binary->second->functions.try_emplace(function.address);
    if (const auto entry = is_untried ? binary->second->debug.function_at(function.address) : std::nullopt) {
      if (const auto code = image->code({function.address, function.size}); code && code->machine == EM_X86_64)
        tracked->second = track_types(*code, *entry, binary->second->variables, *disassembler);
    }
    const auto found = tracked->second.find(offset);
    return found == tracked->second.end() ? DataAccess() : found->second;
  }

  WorkerPool pool{1};
  std::unique_ptr<image::Disassembler> disassembler;
  std::map<std::pair<std::string, BuildId>, std::unique_ptr<Binary>> binaries;  // Not by image, as `top` drops those.
  std::map<std::tuple<DataAccess::Kind, const Type*, uint64_t>, TypedAccess> accesses;
};

std::string TypedAccess::text() const {
  return fmt::format("{} +{:#x} ({})", name, offset, field.empty() ? "no field" : field);
}

DataTypes::DataTypes() : state_(std::make_unique<State>()) {}
DataTypes::~DataTypes() = default;

Result<std::shared_ptr<DataTypes>> DataTypes::make(const perfdata::Features& features) {
  if (const std::string machine = features.text(perfdata::Feature::arch); !machine.empty() && machine != "x86_64")
    return fail("cannot tell data types", "only x86-64 code is followed, and this recording is of another machine");
  std::shared_ptr<DataTypes> made(new DataTypes);
  made->state_->disassembler = SONDE_TRY(image::Disassembler::make(EM_X86_64));
  return made;
}

const TypedAccess& DataTypes::at(const resolve::Function* function, uint64_t offset) {
  constexpr std::string_view remarks[] = {"(unknown)", "(stack operation)", "(stack canary)"};
  const std::lock_guard lock(mutex_);
  const DataAccess access = function ? state_->find(function->identity(), offset) : DataAccess();
  const auto [described, is_new] = state_->accesses.try_emplace({access.kind, access.type, access.offset});
  if (is_new && access.type)
    described->second = {access.type->name(), access.type, access.offset, access.type->field_at(access.offset)};
  if (is_new && !access.type) described->second.name = remarks[static_cast<size_t>(access.kind)];
  return described->second;
}

}  // namespace sonde::profile
