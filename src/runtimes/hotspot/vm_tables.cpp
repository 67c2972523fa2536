#include "runtimes/hotspot/vm_tables.h"

#include <fmt/format.h>

#include "base/byte_reader.h"

namespace sonde::runtimes::hotspot {
namespace {

// One table, whose rows are described by exported variables of their own.
class ExportedTable {
 public:
  ExportedTable(const RuntimeProcess& process, std::string_view subject)
      : process_(process),
        reader_(process.memory),
        subject_(subject),
        row_(variable("s")),
        stride_(variable("EntryArrayStride")),
        type_name_(column("TypeName")) {}

  uint64_t column(std::string_view name) const { return variable(fmt::format("Entry{}Offset", name)); }

  bool has_row() { return rows_left_ > 0 && stride_ != 0 && cell<uint64_t>(type_name_) != 0; }
  void next_row() {
    row_ += stride_;
    --rows_left_;
  }

  template <typename T>
  T cell(uint64_t column) {
    return ByteReader(reader_.from(row_ + column)).read<T>();
  }
  std::string text(uint64_t column) { return std::string(reader_.text_at(cell<uint64_t>(column))); }
  std::string type_name() { return text(type_name_); }

 private:
  uint64_t variable(std::string_view ending) const {
    const auto address = process_.address_of(fmt::format("gHotSpotVM{}{}", subject_, ending));
    return address ? process_.memory.read(*address).value_or(0) : 0;
  }

  const RuntimeProcess& process_;
  NearbyReader reader_;
  std::string_view subject_;
  uint64_t row_;
  uint64_t stride_;
  uint64_t type_name_;
  size_t rows_left_ = 4096;
};

}  // namespace

VmTables::VmTables(const RuntimeProcess& process) {
  ExportedTable members(process, "Struct");
  const uint64_t name = members.column("FieldName"), type = members.column("TypeString"),
                 is_static = members.column("IsStatic"), offset = members.column("Offset"),
                 address = members.column("Address");
  for (; members.has_row(); members.next_row()) {
    Member& member = members_[members.type_name() + "::" + members.text(name)];
    member.type = members.text(type);
    member.is_static = members.cell<int32_t>(is_static) != 0;
    member.place = members.cell<uint64_t>(member.is_static ? address : offset);
  }

  ExportedTable types(process, "Type");
  const uint64_t size = types.column("Size");
  for (; types.has_row(); types.next_row()) sizes_[types.type_name()] = types.cell<uint64_t>(size);
}

Field VmTables::field(std::string_view name) const {
  const auto found = members_.find(std::string(name));
  if (found == members_.end() || found->second.is_static || found->second.place >= Object::max_size) return {};
  const Member& member = found->second;
  // Of an embedded structure only the offset is of use.
  const uint32_t size = size_of(member.type);
  return {static_cast<uint32_t>(member.place), static_cast<uint8_t>(size == 0 || size > 8 ? 8 : size)};
}

uint64_t VmTables::address_of(std::string_view name) const {
  const auto found = members_.find(std::string(name));
  return found != members_.end() && found->second.is_static ? found->second.place : 0;
}

uint32_t VmTables::size_of(std::string_view type) const {
  const auto found = sizes_.find(std::string(type));
  return found != sizes_.end() && found->second <= Object::max_size ? found->second : 0;
}

}  // namespace sonde::runtimes::hotspot
