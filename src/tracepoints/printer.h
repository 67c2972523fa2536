// Tracepoint samples as text. Keep one printer for each thread.
#pragma once
#include <functional>
#include <memory>

#include "tracepoints/formats.h"

namespace sonde::tracepoints {

struct KernelFunction {
  std::string name;
  uint64_t start = 0;
};
// Names the addresses that a format prints with %ps or %pS.
using KernelFunctionFinder = std::function<std::optional<KernelFunction>(uint64_t address)>;

class Printer {
 public:
  // `machine` is Formats::machine(), and must outlive the printer, as must each tracepoint that it is given.
  explicit Printer(const perfdata::TracingData& machine, KernelFunctionFinder find_function = {});
  Printer(Printer&&) noexcept;
  ~Printer();

  // As the tracepoint's print format says, or as "name=value ..." where that cannot be followed. `raw` is a sample's
  // raw data. The result lasts until the next call.
  std::string_view text(const Tracepoint& tracepoint, ByteSpan raw);

  // As text(), but with the tabs and line ends that the format itself holds. Those of a sample are still escaped.
  std::string_view laid_out_text(const Tracepoint& tracepoint, ByteSpan raw);

  // For each field: of a number, the word after "name=" in text() where there is one; else the plain value.
  std::vector<std::string> field_texts(const Tracepoint& tracepoint, ByteSpan raw);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace sonde::tracepoints
