#include "store/borrowed_code.h"

#include "base/lazy.h"

namespace sonde::store {
namespace {

class BorrowingImage : public image::Image {
 public:
  BorrowingImage(std::shared_ptr<const Image> names, std::function<ImageStore::Found()> find_code)
      : names_(std::move(names)), find_code_(std::move(find_code)) {}

  const std::string& path() const override { return names_->path(); }
  const BuildId& build_id() const override { return names_->build_id(); }
  std::optional<LinkAddress> link_address(FileOffset offset) const override { return names_->link_address(offset); }
  const image::Symbol* symbol_at(LinkAddress address) const override { return names_->symbol_at(address); }
  std::span<const image::Symbol> symbols() const override { return names_->symbols(); }
  std::vector<image::SourceFrame> source_frames(LinkAddress address) const override {
    return names_->source_frames(address);
  }

  Result<image::Code> code(image::CodeRange range) const override {
    const auto lender = SONDE_TRY(lender_.get(find_code_));
    image::Code code = SONDE_TRY(lender->code({range.start + distance_to(*lender), range.size}));
    code.origin = raw(range.start);
    return code;
  }

  std::optional<image::Referent> referent(image::CodeRange instruction,
                                          std::optional<uint64_t> operand) const override {
    const ImageStore::Found& lender = lender_.get(find_code_);
    if (!lender) return std::nullopt;
    const uint64_t distance = distance_to(**lender);
    if (operand) *operand += distance;
    auto found = (*lender)->referent({instruction.start + distance, instruction.size}, operand);
    if (found && found->address) found->address = *found->address - distance;
    return found;
  }

 private:
  uint64_t distance_to(const Image& lender) const {
    return lender.link_address({}).value_or(LinkAddress{}) - names_->link_address({}).value_or(LinkAddress{});
  }

  std::shared_ptr<const Image> names_;
  std::function<ImageStore::Found()> find_code_;
  Lazy<ImageStore::Found> lender_;
};

}  // namespace

std::shared_ptr<const image::Image> with_borrowed_code(std::shared_ptr<const image::Image> names,
                                                       std::function<ImageStore::Found()> find_code) {
  return std::make_shared<BorrowingImage>(std::move(names), std::move(find_code));
}

}  // namespace sonde::store
