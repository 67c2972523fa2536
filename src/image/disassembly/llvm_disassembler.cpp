// The one file that sees LLVM's headers.
#include <elf.h>
#include <llvm-c/Target.h>

#include <mutex>

#include <fmt/format.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstPrinter.h>
#include <llvm/MC/MCInstrAnalysis.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/MCTargetOptions.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>

#include "image/disassembler.h"
#include "image/disassembly/spelling.h"

namespace sonde::image {
namespace {

constexpr size_t longest_x86_instruction = 15;
constexpr size_t arm64_instruction_size = 4;

const char* triple_of(uint16_t machine) {
  switch (machine) {
    case EM_X86_64:
      return "x86_64-linux-gnu";
    case EM_386:
      return "i386-linux-gnu";
    case EM_AARCH64:
      return "aarch64-linux-gnu";
    default:
      return nullptr;
  }
}

const llvm::Target* find_target(const char* triple) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86Disassembler();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64Disassembler();
  });
  std::string error;
  return llvm::TargetRegistry::lookupTarget(triple, error);
}

class LlvmDisassembler : public Disassembler {
 public:
  LlvmDisassembler(const llvm::Target& target, const char* triple, uint16_t machine, Syntax syntax)
      : machine_(machine),
        syntax_(is_x86() ? syntax : Syntax::att),
        registers_(target.createMCRegInfo(triple)),
        assembly_(target.createMCAsmInfo(*registers_, triple, {})),
        cpu_(target.createMCSubtargetInfo(triple, "", is_x86() ? "" : "+all")),
        opcodes_(target.createMCInstrInfo()),
        context_(llvm::Triple(triple), assembly_.get(), registers_.get(), cpu_.get()),
        decoder_(target.createMCDisassembler(*cpu_, context_)),
        analysis_(target.createMCInstrAnalysis(opcodes_.get())),
        printer_(target.createMCInstPrinter(llvm::Triple(triple), syntax_ == Syntax::intel, *assembly_, *opcodes_,
                                            *registers_)) {
    printer_->setPrintImmHex(true);
    printer_->setPrintBranchImmAsAddress(true);
  }

  Instruction decode(ByteSpan bytes, uint64_t address) override {
    if (!is_x86()) return decode_piece(bytes, address);
    bytes = bytes.first(std::min(bytes.size(), longest_x86_instruction));
    Instruction whole = decode_piece(bytes, address);
    // LLVM gives some prefixes as instructions of their own.
    while (whole.size < bytes.size() && is_lone_x86_prefix(whole, bytes.subspan(whole.size))) {
      Instruction rest = decode_piece(bytes.subspan(whole.size), address + whole.size);
      if (rest.mnemonic == bad_mnemonic) break;
      rest.size += whole.size;
      rest.mnemonic.insert(0, whole.mnemonic + ' ');
      whole = std::move(rest);
    }
    respell_x86(whole, bytes.first(whole.size), syntax_);
    return whole;
  }

 private:
  bool is_x86() const { return machine_ != EM_AARCH64; }

  Instruction decode_piece(ByteSpan bytes, uint64_t address) {
    llvm::MCInst decoded;
    uint64_t size = 0;
    const llvm::ArrayRef code(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    if (decoder_->getInstruction(decoded, size, code, address, llvm::nulls()) == llvm::MCDisassembler::Fail ||
        size == 0 || size > bytes.size()) {
      return {static_cast<uint32_t>(is_x86() ? 1 : std::min(bytes.size(), arm64_instruction_size)),
              std::string(bad_mnemonic)};
    }
    Instruction instruction{.size = static_cast<uint32_t>(size), .flow = flow_of(decoded)};
    find_addresses(decoded, address, instruction);
    text_.clear();
    llvm::raw_string_ostream stream(text_);
    printer_->printInst(&decoded, address, "", *cpu_, stream);
    set_text(instruction, text_);
    return instruction;
  }

  Flow flow_of(const llvm::MCInst& decoded) const {
    if (analysis_->isCall(decoded)) return Flow::call;
    if (analysis_->isReturn(decoded)) return Flow::back;
    if (analysis_->isConditionalBranch(decoded)) return Flow::conditional_jump;
    return analysis_->isBranch(decoded) ? Flow::jump : Flow::next;
  }

  void find_addresses(const llvm::MCInst& decoded, uint64_t address, Instruction& instruction) const {
    uint64_t target = 0;
    if (!analysis_->evaluateBranch(decoded, address, instruction.size, target)) {
      if (is_x86())
        instruction.datum = analysis_->evaluateMemoryOperandAddress(decoded, &*cpu_, address, instruction.size);
      return;
    }
    if (is_x86() && instruction.flow == Flow::next) instruction.flow = Flow::conditional_jump;  // Such as loop.
    if (instruction.flow != Flow::next && instruction.flow != Flow::back) {
      instruction.target = machine_ == EM_386 ? target & UINT32_MAX : target;
    } else if (opcodes_->getName(decoded.getOpcode()) != "ADRP") {  // What starts its page is of no interest.
      instruction.datum = target;
    }
  }

  uint16_t machine_;
  Syntax syntax_;
  std::unique_ptr<const llvm::MCRegisterInfo> registers_;
  std::unique_ptr<const llvm::MCAsmInfo> assembly_;
  std::unique_ptr<const llvm::MCSubtargetInfo> cpu_;
  std::unique_ptr<const llvm::MCInstrInfo> opcodes_;
  llvm::MCContext context_;
  std::unique_ptr<const llvm::MCDisassembler> decoder_;
  std::unique_ptr<const llvm::MCInstrAnalysis> analysis_;
  std::unique_ptr<llvm::MCInstPrinter> printer_;
  std::string text_;
};

}  // namespace

Result<std::unique_ptr<Disassembler>> Disassembler::make(uint16_t machine, Syntax syntax) {
  const char* triple = triple_of(machine);
  if (!triple) {
    return fail("cannot disassemble", fmt::format("its code is for neither x86 nor arm64 (ELF machine {})", machine),
                "`sonde report --sort srcline` shows the hottest lines for any CPU");
  }
  return std::make_unique<LlvmDisassembler>(*find_target(triple), triple, machine, syntax);
}

}  // namespace sonde::image
