// Prints one row of src/runtimes/cpython/offsets.inc, for the headers that it is compiled with.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <pycore_interp.h>
#include <pycore_runtime.h>
#include <stddef.h>
#include <stdio.h>

#if PY_MINOR_VERSION >= 14
#include <pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <pycore_frame.h>
#endif

#define FIELD(name, value) printf("  ." #name " = %zu,\n", (size_t)(value))
// From 3.13 a runtime has a table of its own offsets. This says where in that each one is.
#define TOLD(name, place) printf("    {&Layout::" #name ", %zu},\n", offsetof(_Py_DebugOffsets, place))

static void print_threads(void) {
  FIELD(first_interpreter, offsetof(_PyRuntimeState, interpreters.head));
  FIELD(next_interpreter, offsetof(PyInterpreterState, next));
#if PY_MINOR_VERSION >= 11
  FIELD(first_thread, offsetof(PyInterpreterState, threads.head));
#else
  FIELD(first_thread, offsetof(PyInterpreterState, tstate_head));
#endif
  FIELD(next_thread, offsetof(PyThreadState, next));
  FIELD(thread_id, offsetof(PyThreadState, thread_id));
#if PY_MINOR_VERSION >= 13
  FIELD(top_frame, offsetof(PyThreadState, current_frame));
#elif PY_MINOR_VERSION >= 11
  FIELD(cframe, offsetof(PyThreadState, cframe));
  FIELD(top_frame, offsetof(_PyCFrame, current_frame));
#else
  FIELD(top_frame, offsetof(PyThreadState, frame));
#endif
}

static void print_frames(void) {
#if PY_MINOR_VERSION >= 13
  FIELD(frame_caller, offsetof(_PyInterpreterFrame, previous));
  FIELD(frame_code, offsetof(_PyInterpreterFrame, f_executable));
  FIELD(frame_instruction, offsetof(_PyInterpreterFrame, instr_ptr));
#elif PY_MINOR_VERSION >= 11
  FIELD(frame_caller, offsetof(_PyInterpreterFrame, previous));
  FIELD(frame_code, offsetof(_PyInterpreterFrame, f_code));
  FIELD(frame_instruction, offsetof(_PyInterpreterFrame, prev_instr));
#else
  FIELD(frame_caller, offsetof(PyFrameObject, f_back));
  FIELD(frame_code, offsetof(PyFrameObject, f_code));
  FIELD(frame_instruction, offsetof(PyFrameObject, f_lasti));
  FIELD(frame_globals, offsetof(PyFrameObject, f_globals));
#endif
#if PY_MINOR_VERSION >= 12
  FIELD(frame_kind, offsetof(_PyInterpreterFrame, owner));
#elif PY_MINOR_VERSION == 11
  FIELD(frame_kind, offsetof(_PyInterpreterFrame, is_entry));
#endif
}

static void print_objects(void) {
  FIELD(code_file, offsetof(PyCodeObject, co_filename));
  FIELD(code_first_line, offsetof(PyCodeObject, co_firstlineno));
#if PY_MINOR_VERSION >= 10
  FIELD(code_lines, offsetof(PyCodeObject, co_linetable));
#else
  FIELD(code_lines, offsetof(PyCodeObject, co_lnotab));
#endif
#if PY_MINOR_VERSION >= 11
  FIELD(code_name, offsetof(PyCodeObject, co_qualname));
  FIELD(code_instructions, offsetof(PyCodeObject, co_code_adaptive));
#else
  FIELD(code_name, offsetof(PyCodeObject, co_name));
#endif
  FIELD(object_type, offsetof(PyObject, ob_type));
  FIELD(object_size, offsetof(PyVarObject, ob_size));
  FIELD(type_name, offsetof(PyTypeObject, tp_name));
  FIELD(bytes_data, offsetof(PyBytesObject, ob_sval));
  FIELD(string_length, offsetof(PyASCIIObject, length));
  FIELD(string_state, offsetof(PyASCIIObject, state));
  FIELD(ascii_data, sizeof(PyASCIIObject));
  FIELD(wide_data, sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION < 11
  FIELD(dict_keys, offsetof(PyDictObject, ma_keys));
  FIELD(type_flags, offsetof(PyTypeObject, tp_flags));
  FIELD(type_dict, offsetof(PyTypeObject, tp_dict));
  FIELD(function_code, offsetof(PyFunctionObject, func_code));
  FIELD(function_name, offsetof(PyFunctionObject, func_qualname));
#endif
}

int main(void) {
  printf("{\n");
  FIELD(minor_version, PY_MINOR_VERSION);
  print_threads();
  print_frames();
  print_objects();
#if PY_MINOR_VERSION >= 13
  FIELD(is_free_threaded, offsetof(_Py_DebugOffsets, free_threaded));
  printf("  .told = {\n");
  TOLD(first_interpreter, runtime_state.interpreters_head);
  TOLD(next_interpreter, interpreter_state.next);
  TOLD(first_thread, interpreter_state.threads_head);
  TOLD(next_thread, thread_state.next);
  TOLD(thread_id, thread_state.thread_id);
  TOLD(top_frame, thread_state.current_frame);
  printf("  },\n");
#endif
  printf("},\n");
  return 0;
}
