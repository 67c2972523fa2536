#include "image/image.h"

namespace sonde::image {

Result<Code> Image::code(CodeRange) const {
  return fail({}, path() + " has the names of generated code, but not its instructions",
              "have the runtime write a jitdump file, as `sonde record --jit` does");
}

std::optional<Referent> Image::referent(CodeRange, std::optional<uint64_t> operand) const {
  const Symbol* symbol = operand ? symbol_at(LinkAddress{*operand}) : nullptr;
  if (!symbol) return std::nullopt;
  return Referent{symbol->name, *operand - raw(symbol->start), LinkAddress{*operand}};
}

}  // namespace sonde::image
