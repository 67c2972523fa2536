#include "runtimes/v8/layout.h"

#include <elf.h>

#include <map>

#include <fmt/format.h>

#include "base/byte_reader.h"

namespace sonde::runtimes::v8 {
namespace {

int32_t exported_number(const RuntimeBinary& binary, const image::CodeRange& symbol) {
  return ByteReader(binary.file().bytes_from(symbol.start)).read<int32_t>();  // Zeroes are not in the file.
}

ByteSpan table_named(const RuntimeBinary& binary, std::string_view name) {
  const auto symbol = binary.find(name);
  return symbol ? ByteReader(binary.file().bytes_from(symbol->start)).take(symbol->size) : ByteSpan();
}

// The numbers that V8 exports for debuggers. A name ends with a C++ type, which changes, so it is found by its start.
class DebugConstants {
 public:
  explicit DebugConstants(const RuntimeBinary& binary) {
    constexpr std::string_view prefix = "v8dbg_";
    for (const auto& [name, symbol] : binary.exported()) {
      if (name.starts_with(prefix)) values_[name.substr(prefix.size())] = exported_number(binary, symbol);
    }
  }

  int32_t operator()(std::string_view start) {
    const auto found = values_.lower_bound(start);
    const bool is_found = found != values_.end() && found->first.starts_with(start);
    if (is_found && found->second > -largest && found->second < largest) return found->second;
    missing_ = start;
    return 0;
  }
  const std::string& missing() const { return missing_; }

 private:
  static constexpr int32_t largest = 1 << 16;

  std::map<std::string_view, int32_t> values_;
  std::string missing_;
};

// A number that follows a constant is for a field that V8 does not describe, counted from a neighbour.
Layout common_layout(DebugConstants& of) {
  Layout at{};
  at.type = {.first_non_string = of("FirstNonstringType"),
             .function = of("type_JSFunction__"),
             .shared_info = of("type_SharedFunctionInfo__"),
             .scope_info = of("type_ScopeInfo__"),
             .script = of("type_Script__"),
             .code = of("type_Code__"),
             .bytecode = of("type_BytecodeArray__"),
             .interpreter_data = of("type_InterpreterData__"),
             .feedback_vector = of("type_FeedbackVector__"),
             .byte_array = of("type_ByteArray__"),
             .first_uncompiled = of("type_UncompiledDataWithPreparseData__"),
             .last_uncompiled = of("type_UncompiledDataWithoutPreparseDataWithJob__")};
  at.frame = {.marker = of("off_fp_context_or_frame_type"),
              .function = of("off_fp_function"),
              .bytecode = of("off_fp_bytecode_array"),
              .bytecode_offset = of("off_fp_bytecode_offset"),
              .wasm_marker = of("frametype_WasmFrame") * 2,
              .regexp_marker = of("frametype_IrregexpFrame") * 2};
  at.string = {.length = of("class_String__length__"),
               .shape_mask = of("StringRepresentationMask"),
               .sequential = of("SeqStringTag"),
               .cons = of("ConsStringTag"),
               .sliced = of("SlicedStringTag"),
               .thin = of("ThinStringTag"),
               .external = of("ExternalStringTag"),
               .one_byte = of("OneByteStringTag"),
               .characters = of("class_SeqOneByteString__chars__"),
               .first = of("class_ConsString__first__"),
               .second = of("class_ConsString__second__"),
               .parent = of("class_SlicedString__parent__"),
               .offset = of("class_SlicedString__offset__"),
               .actual = of("class_ThinString__actual__"),
               .external_characters = of("class_ExternalString__resource__") + word_size};
  const int32_t name_or_scope = of("class_SharedFunctionInfo__name_or_scope_info__");
  at.shared_info = {.data = name_or_scope - word_size,
                    .name_or_scope = name_or_scope,
                    .script = of("class_SharedFunctionInfo__script_"),
                    .literal_id = of("class_SharedFunctionInfo__flags__") + 4};
  at.scope = {.flags = word_size + 4,  // The upper half of a small integer.
              .local_count = (1 + of("scopeinfo_idx_ncontextlocals")) * word_size,
              .first_local = (1 + of("scopeinfo_idx_first_vars")) * word_size};
  at.uncompiled = {.inferred_name = of("class_UncompiledData__inferred_name__"),
                   .start = of("class_UncompiledData__start_position__"),
                   .end = of("class_UncompiledData__end_position__")};
  at.script = {.source = of("class_Script__source__"),
               .name = of("class_Script__name__"),
               .first_line = of("class_Script__name__") + word_size,
               .id = of("class_Script__line_ends__") + word_size};
  at.bytecode.instructions = of("class_BytecodeArray__data__");
  at.code.kind_mask = of("CodeKindFieldMask");
  at.code.baseline_kind = of("CodeKindBaseline");
  at.code.stream_header_size = of("class_InstructionStream__instruction_start__");
  at.deoptimization = {.literals = of("DeoptimizationDataLiteralArrayIndex"),
                       .shared_info = of("DeoptimizationDataInliningPositionsIndex") - 1,
                       .inlinings = of("DeoptimizationDataInliningPositionsIndex"),
                       .first_exit = of("DeoptimizationDataInliningPositionsIndex") + 1};
  at.type_in_map = of("class_Map__instance_type__");
  at.array_length = of("class_FixedArrayBase__length__");
  at.array_items = of("class_FixedArray__data__");
  at.shared_info_in_function = of("class_JSFunction__shared__");
  at.shared_info_in_feedback = 3 * word_size;
  return at;
}

void complete_for_node_20(Layout& at, DebugConstants& of) {
  at.type.trusted_byte_array = at.type.byte_array;
  at.type.deoptimization_data = of("type_FixedArray__");
  at.type.literals = of("type_WeakFixedArray__");
  at.frame.feedback_vector = at.frame.bytecode_offset;  // Only in baseline frames.
  at.bytecode.positions = 4 * word_size;
  at.code.data = of("class_Code__deoptimization_data__");
  at.code.positions = of("class_Code__source_position_table__");
  at.code.stream = at.code.positions + word_size;
  at.code.flags = at.code.stream + 2 * word_size;
  at.code.size = at.code.flags + word_size;
  at.page_flags = word_size;
  at.has_debug_info_for_script = true;
}

void complete_for_node_22(Layout& at, DebugConstants& of) {
  at.type.trusted_byte_array = of("type_TrustedByteArray__");
  at.type.deoptimization_data = of("type_TrustedFixedArray__");
  at.type.literals = of("type_WeakFixedArray__");
  at.frame.feedback_vector = at.frame.bytecode_offset - word_size;
  at.bytecode.positions = of("class_BytecodeArray__wrapper__") + word_size;
  at.code.positions = of("class_Code__wrapper__") - word_size;
  at.code.data = at.code.positions - word_size;
  at.code.stream = of("class_Code__instruction_stream__");
  at.code.flags = of("class_Code__flags__");
  at.code.size = of("class_Code__instruction_size__");
  at.page_flags = 0;
  at.scope.counts_module_variables_first = true;
}

void complete_for_node_24(Layout& at, DebugConstants& of) {
  complete_for_node_22(at, of);
  at.type.deoptimization_data = of("type_ProtectedFixedArray__");
  at.type.literals = of("type_TrustedWeakFixedArray__");
  at.shared_info.data = word_size;
  at.scope.flags = word_size;
  at.scope.counts_module_variables_first = false;  // Of a module only the positions are read, and those come before.
  at.scope.positions = at.scope.local_count + word_size;
  at.deoptimization.in_wrapper = of("class_SharedFunctionInfoWrapper__shared_info__");
}

struct KnownVersion {
  std::string_view number;
  void (*complete)(Layout&, DebugConstants&);
};
constexpr KnownVersion known_versions[] = {
    {"11.3", complete_for_node_20}, {"12.4", complete_for_node_22}, {"13.6", complete_for_node_24}};

}  // namespace

Result<Layout> read_layout(const RuntimeBinary& binary) {
  const auto version_part = [&](std::string_view part) {
    const auto symbol = binary.find(fmt::format("_ZN2v88internal7Version6{}_E", part));
    return symbol ? exported_number(binary, *symbol) : 0;
  };
  const std::string version = fmt::format("{}.{}", version_part("major"), version_part("minor"));
  const auto* const known = std::ranges::find(known_versions, version, &KnownVersion::number);
  if (known == std::end(known_versions)) {
    return fail({}, fmt::format("it has V8 {}{}, and only those of Node.js 20, 22 and 24 can be read", version,
                                version == "10.2" ? " (Node.js 18)" : ""));
  }
  if (binary.file().machine() != EM_X86_64) return fail({}, "V8's frames can be read only on x86-64");

  DebugConstants of(binary);
  if (of("TaggedSize") != word_size) return fail({}, "its V8 was built with compressed pointers");
  Layout layout = common_layout(of);
  known->complete(layout, of);
  if (!of.missing().empty()) return fail({}, fmt::format("its V8 {} does not export v8dbg_{}", version, of.missing()));
  layout.bytecode.sizes = table_named(binary, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
  if (version == "13.6") {
    layout.deoptimization.operand_counts =
        table_named(binary, "_ZZN2v88internal29TranslationOpcodeOperandCountENS0_17TranslationOpcodeEE6counts");
  }
  return layout;
}

}  // namespace sonde::runtimes::v8
