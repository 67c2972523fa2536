#include "image/bpf_image.h"

#include <algorithm>

namespace sonde::image {
namespace {

class BpfImage : public Image {
 public:
  BpfImage(BpfCode code, std::function<const Image*()> kernel) : code_(std::move(code)), kernel_(std::move(kernel)) {}

  const std::string& path() const override { return code_.name; }
  const BuildId& build_id() const override { return no_id_; }

  std::optional<LinkAddress> link_address(FileOffset offset) const override {
    return raw(offset) < code_.size ? std::optional(LinkAddress{raw(offset)}) : std::nullopt;
  }

  const Symbol* symbol_at(LinkAddress address) const override { return symbol_.covers(address) ? &symbol_ : nullptr; }
  std::span<const Symbol> symbols() const override { return {&symbol_, 1}; }

  std::vector<SourceFrame> source_frames(LinkAddress address) const override {
    const BpfCode::Line* line = line_at(address);
    if (!line) return {};
    return {{code_.name, line->file, line->number}};
  }

  std::string_view source_text(LinkAddress address) const override {
    const BpfCode::Line* line = line_at(address);
    return line ? line->text : std::string_view();
  }

  Result<Code> code(CodeRange range) const override {
    if (raw(range.start) >= code_.bytes.size()) {
      if (!code_.name.starts_with("bpf_prog_"))
        return fail({}, "the kernel generated it, and recordings do not hold such code");
      return fail(
          {}, "the recording does not hold this BPF program's code, and the kernel does not give it now",
          "record as root into a file, without --no-bpf-event; or run this as root while the program is loaded");
    }
    const ByteSpan rest = ByteSpan(code_.bytes).subspan(raw(range.start));
    const ByteSpan wanted = rest.first(std::min<uint64_t>(range.size, rest.size()));
    return Code{code_.machine, code_.address + raw(range.start), {wanted.begin(), wanted.end()}};
  }

  std::optional<Referent> referent(CodeRange, std::optional<uint64_t> operand) const override {
    if (!operand) return std::nullopt;
    if (const uint64_t offset = *operand - code_.address; offset < code_.size) {
      return Referent{code_.name, offset, LinkAddress{offset}};
    }
    const auto sibling = std::ranges::find(code_.siblings, *operand, &BpfCode::Sibling::address);
    if (sibling != code_.siblings.end()) return Referent{sibling->name};
    const Image* kernel = kernel_();
    const std::optional<LinkAddress> address = kernel ? kernel->link_address(FileOffset{*operand}) : std::nullopt;
    const Symbol* helper = address ? kernel->symbol_at(*address) : nullptr;
    if (!helper) return std::nullopt;
    return Referent{helper->name, *address - helper->start};
  }

 private:
  const BpfCode::Line* line_at(LinkAddress address) const {
    const auto next = std::ranges::upper_bound(code_.lines, raw(address), {}, &BpfCode::Line::offset);
    return next == code_.lines.begin() || !symbol_.covers(address) ? nullptr : &*std::prev(next);
  }

  BpfCode code_;
  std::function<const Image*()> kernel_;
  Symbol symbol_{.size = code_.size, .name = code_.name};
  BuildId no_id_;
};

}  // namespace

std::shared_ptr<const Image> make_bpf_image(BpfCode code, std::function<const Image*()> kernel) {
  return std::make_shared<BpfImage>(std::move(code), std::move(kernel));
}

}  // namespace sonde::image
