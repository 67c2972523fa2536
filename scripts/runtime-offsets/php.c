// Prints one row of src/runtimes/php/offsets.inc, for the headers that it is compiled with.
#define _GNU_SOURCE
#include <php.h>
#include <stddef.h>
#include <stdio.h>

#define FIELD(name, value) printf("  ." #name " = %zu,\n", (size_t)(value))

// The reader takes these for granted.
_Static_assert(offsetof(zend_string, h) == 8 && offsetof(zend_string, len) == 16 && offsetof(zend_string, val) == 24,
               "");
_Static_assert(offsetof(zend_op_array, line_end) == offsetof(zend_op_array, line_start) + 4, "");
_Static_assert(offsetof(zend_function, type) == 0 && ZEND_INTERNAL_FUNCTION == 1 && ZEND_EVAL_CODE == 4, "");
_Static_assert(offsetof(zend_execute_data, This.u1.type_info) % 8 == 0, "");

int main(void) {
  printf("{\n");
  FIELD(version, PHP_MAJOR_VERSION * 100 + PHP_MINOR_VERSION);
  FIELD(top_frame, offsetof(zend_executor_globals, current_execute_data));
  FIELD(frame_opcode, offsetof(zend_execute_data, opline));
  FIELD(frame_function, offsetof(zend_execute_data, func));
  FIELD(frame_flags, offsetof(zend_execute_data, This.u1.type_info));
  FIELD(frame_caller, offsetof(zend_execute_data, prev_execute_data));
  FIELD(first_of_evaluator_flag, ZEND_CALL_TOP);
  FIELD(function_flags, offsetof(zend_function, common.fn_flags));
  FIELD(function_name, offsetof(zend_function, common.function_name));
  FIELD(function_class, offsetof(zend_function, common.scope));
  FIELD(function_opcode_count, offsetof(zend_op_array, last));
  FIELD(function_opcodes, offsetof(zend_op_array, opcodes));
  FIELD(function_file, offsetof(zend_op_array, filename));
  FIELD(function_lines, offsetof(zend_op_array, line_start));
  FIELD(from_trait_flag, ZEND_ACC_TRAIT_CLONE);
  FIELD(trampoline_flag, ZEND_ACC_CALL_VIA_TRAMPOLINE);
  FIELD(class_name, offsetof(zend_class_entry, name));
  FIELD(opcode_size, sizeof(zend_op));
  FIELD(opcode_line, offsetof(zend_op, lineno));
  printf("},\n");
  return 0;
}
