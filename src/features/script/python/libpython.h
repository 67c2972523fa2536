// Python's stable interface, declared here so that one build of sonde loads any version, and needs none to be built.
#pragma once
#include <sys/types.h>

#include "base/bytes.h"
#include "base/shared_library.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SONDE_PYTHON(member, function, ...) std::add_pointer_t<__VA_ARGS__> member = require<__VA_ARGS__>(#function)

namespace sonde::features::python {

struct Object;

struct Method {
  const char* name;
  Object* (*function)(Object* self, Object* argument);
  int flags = 8;  // It takes one argument.
  const char* doc = nullptr;
};

struct Libpython : SharedLibrary {
  Libpython();

  SONDE_PYTHON(initialize, Py_InitializeEx, void(int));
  SONDE_PYTHON(finalize, Py_FinalizeEx, int());
  SONDE_PYTHON(hold, Py_IncRef, void(Object*));
  SONDE_PYTHON(release, Py_DecRef, void(Object*));
  SONDE_PYTHON(compile, Py_CompileString, Object*(const char*, const char*, int));
  SONDE_PYTHON(run_as_module, PyImport_ExecCodeModule, Object*(const char*, Object*));
  SONDE_PYTHON(attribute, PyObject_GetAttrString, Object*(Object*, const char*));
  SONDE_PYTHON(call, PyObject_CallObject, Object*(Object*, Object*));
  SONDE_PYTHON(make_function, PyCFunction_NewEx, Object*(const Method*, Object*, Object*));
  SONDE_PYTHON(make_capsule, PyCapsule_New, Object*(void*, const char*, void*));
  SONDE_PYTHON(open_capsule, PyCapsule_GetPointer, void*(Object*, const char*));
  SONDE_PYTHON(fetch_error, PyErr_Fetch, void(Object**, Object**, Object**));
  SONDE_PYTHON(normalize_error, PyErr_NormalizeException, void(Object**, Object**, Object**));
  SONDE_PYTHON(clear_error, PyErr_Clear, void());
  SONDE_PYTHON(from_signed, PyLong_FromLongLong, Object*(long long));
  SONDE_PYTHON(from_unsigned, PyLong_FromUnsignedLongLong, Object*(unsigned long long));
  SONDE_PYTHON(from_bool, PyBool_FromLong, Object*(long));
  SONDE_PYTHON(to_signed, PyLong_AsLong, long(Object*));
  SONDE_PYTHON(from_utf8, PyUnicode_DecodeUTF8, Object*(const char*, ssize_t, const char*));
  SONDE_PYTHON(intern, PyUnicode_InternFromString, Object*(const char*));
  SONDE_PYTHON(from_bytes, PyBytes_FromStringAndSize, Object*(const char*, ssize_t));
  SONDE_PYTHON(from_byte_array, PyByteArray_FromStringAndSize, Object*(const char*, ssize_t));
  SONDE_PYTHON(make_tuple, PyTuple_New, Object*(ssize_t));
  SONDE_PYTHON(tuple_set, PyTuple_SetItem, int(Object*, ssize_t, Object*));
  SONDE_PYTHON(make_list, PyList_New, Object*(ssize_t));
  SONDE_PYTHON(list_append, PyList_Append, int(Object*, Object*));
  SONDE_PYTHON(make_dict, PyDict_New, Object*());
  SONDE_PYTHON(dict_copy, PyDict_Copy, Object*(Object*));
  SONDE_PYTHON(dict_get, PyDict_GetItem, Object*(Object*, Object*));
  SONDE_PYTHON(dict_set, PyDict_SetItem, int(Object*, Object*, Object*));
  SONDE_PYTHON(none, _Py_NoneStruct, Object);
};

// A process has one interpreter. This is set once start_interpreter has succeeded.
inline const Libpython* api = nullptr;
Result<> start_interpreter();

// One reference to an object. None may outlive the interpreter.
class Ref {
 public:
  Ref() = default;
  explicit Ref(Object* owned) : object_(owned) {}
  Ref(const Ref& other) : object_(other.object_) {
    if (object_) api->hold(object_);
  }
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_) api->release(object_);
  }
  static Ref borrowed(Object* object) {
    if (object) api->hold(object);
    return Ref(object);
  }

  Object* get() const { return object_; }
  Object* release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_ != nullptr; }

  // Of a dict, and of a list.
  void set(const Ref& key, const Ref& value) const { api->dict_set(object_, key.object_, value.object_); }
  void append(const Ref& item) const { api->list_append(object_, item.object_); }

 private:
  Object* object_ = nullptr;
};

// For the functions that fail only when memory has run out.
inline Ref made(Object* object) {
  if (!object) [[unlikely]]
    throw std::bad_alloc();
  return Ref(object);
}

inline Ref value(Ref object) { return object; }
template <std::integral T>
Ref value(T number) {
  if constexpr (std::same_as<T, bool>) return made(api->from_bool(number));
  if constexpr (std::signed_integral<T>) return made(api->from_signed(number));
  return made(api->from_unsigned(number));
}
// Bytes that are not UTF-8 become \xNN, which a script can print.
inline Ref value(std::string_view text) {
  return made(api->from_utf8(text.empty() ? "" : text.data(), std::ssize(text), "backslashreplace"));
}
inline Ref bytes(ByteSpan content) {
  return made(api->from_bytes(reinterpret_cast<const char*>(content.data()), std::ssize(content)));
}
inline Ref key(const char* name) { return made(api->intern(name)); }
inline Ref none() { return Ref::borrowed(api->none); }
inline Ref list() { return made(api->make_list(0)); }
inline Ref dict() { return made(api->make_dict()); }
inline Ref copy(const Ref& dictionary) { return made(api->dict_copy(dictionary.get())); }

// Takes the items.
inline Ref tuple_of(std::span<Ref> items) {
  Ref result = made(api->make_tuple(std::ssize(items)));
  for (ssize_t i = 0; i < std::ssize(items); ++i) api->tuple_set(result.get(), i, items[i].release());
  return result;
}
template <typename... Items>
Ref tuple(Items&&... items) {
  std::array<Ref, sizeof...(Items)> objects{value(std::forward<Items>(items))...};
  return tuple_of(objects);
}

}  // namespace sonde::features::python
