// The functions that a script defines, and the calls of them. After an exception no more are made.
#pragma once
#include <optional>

#include "features/script/python/libpython.h"

namespace sonde::features::python {

class Handlers {
 public:
  // `host` is the module of host.py.
  explicit Handlers(Ref host) : host_(std::move(host)), globals_(api->attribute(host_.get(), "script_globals")) {}

  // Empty if the script has none of that name. A script may define one at any time.
  Ref find(const Ref& name) const { return status_ ? Ref() : Ref::borrowed(api->dict_get(globals_.get(), name.get())); }
  size_t parameter_count(const Ref& handler) {
    const Ref count = call_host("parameter_count", tuple(handler));
    return count ? api->to_signed(count.get()) : 0;
  }

  Ref call(const Ref& handler, const Ref& arguments) {
    if (status_ || !handler) return {};
    Ref result(api->call(handler.get(), arguments.get()));
    if (!result) end_by_exception();
    return result;
  }
  template <typename... Arguments>
  void call_if_defined(const char* name, Arguments&&... arguments) {
    if (const Ref handler = find(key(name))) call(handler, tuple(std::forward<Arguments>(arguments)...));
  }
  Ref call_host(const char* name, const Ref& arguments) {
    return call(made(api->attribute(host_.get(), name)), arguments);
  }

  // Set once the script has ended: what it gave to sys.exit, or `failed`.
  std::optional<int> status() const { return status_; }
  static constexpr int failed = -1;

 private:
  void end_by_exception() {
    Object *type = nullptr, *error = nullptr, *trace = nullptr;
    api->fetch_error(&type, &error, &trace);
    api->normalize_error(&type, &error, &trace);
    const Ref held_type(type), explain(api->attribute(host_.get(), "explain"));
    const Ref arguments = tuple(error ? Ref(error) : none(), trace ? Ref(trace) : none());
    const Ref status(api->call(explain.get(), arguments.get()));
    status_ = status ? static_cast<int>(api->to_signed(status.get())) : failed;
    api->clear_error();
  }

  Ref host_, globals_;
  std::optional<int> status_;
};

}  // namespace sonde::features::python
