#include "fuzz/targets.h"
#include "itrace/choice.h"
#include "itrace/spe_record.h"

namespace sonde::fuzz {

void traces(ByteSpan input) {
  if (const auto choice = itrace::Choice::parse(as_text(input))) require(choice->stack_depth <= 1024);
  for (ByteReader packets(input); packets.remaining() > 0;) {
    const size_t before = packets.remaining();
    bool is_damaged = false;
    const bool is_whole = itrace::SpeRecord::take(packets, is_damaged).has_value();
    require(packets.remaining() < before && !(is_whole && is_damaged));
  }
}

}  // namespace sonde::fuzz
