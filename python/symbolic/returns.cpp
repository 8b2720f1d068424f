#include "symbolic/returns.h"

#include <opcode.h>

#include <algorithm>
#include <initializer_list>
#include <span>

namespace fusee::symbolic {
namespace {

struct Instruction {
  uint8_t opcode;
  uint8_t argument;
};

bool is_among(int opcode, std::initializer_list<int> opcodes) { return std::ranges::count(opcodes, opcode) > 0; }

bool is_call(int opcode) {
#if PY_VERSION_HEX >= 0x030D0000
  if (opcode == CALL_KW) return true;
#endif
  return is_among(opcode, {CALL, CALL_FUNCTION_EX});
}

bool leaves_stack_unread(int opcode) {
  return is_among(opcode, {CACHE, NOP, PUSH_NULL, LOAD_CONST, LOAD_FAST, LOAD_DEREF, LOAD_GLOBAL});
}

bool builds_container(int opcode) {
  return is_among(opcode, {BUILD_TUPLE, BUILD_LIST, BUILD_MAP, BUILD_CONST_KEY_MAP});
}

/// Whether it neither jumps nor reads deeper than it pops, and leaves a result.
bool computes(int opcode) {
#if PY_VERSION_HEX < 0x030C0000
  if (is_among(opcode, {PRECALL, LOAD_METHOD})) return true;
#endif
#if PY_VERSION_HEX < 0x030D0000
  if (opcode == KW_NAMES) return true;
#endif
  return is_call(opcode) || builds_container(opcode) ||
         is_among(opcode, {LOAD_ATTR, BINARY_OP, BINARY_SUBSCR, BUILD_SLICE, COMPARE_OP, UNARY_NEGATIVE});
}

/// Whether `code` returns the value on top of the stack, alone or in a container, and does nothing else with it.
bool returns_top(std::span<const Instruction> code) {
  int above = 0;
  for (const auto [opcode, argument] : code) {
    if (opcode == RETURN_VALUE) return above == 0;
    if (!leaves_stack_unread(opcode) && !computes(opcode)) return false;
    const int after = above + PyCompile_OpcodeStackEffect(opcode, argument);
    const bool takes_it = !leaves_stack_unread(opcode) && (above == 0 || after <= 0);
    if (takes_it && !builds_container(opcode)) return false;
    above = std::max(after, 0);
  }
  return false;
}

bool returns_pending_value(PyFrameObject* frame, bool must_be_calling) {
  const py::object code = state::checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const py::object bytes = state::checked(PyCode_GetCode(reinterpret_cast<PyCodeObject*>(code.ptr())));
  const std::span instructions(reinterpret_cast<const Instruction*>(PyBytes_AS_STRING(bytes.ptr())),
                               PyBytes_GET_SIZE(bytes.ptr()) / sizeof(Instruction));
  size_t running = std::max(PyFrame_GetLasti(frame), 0) / sizeof(Instruction);
  while (instructions[running].opcode == CACHE) --running;
  const int opcode = instructions[running].opcode;
  const bool yields_value = is_call(opcode) || (opcode == COMPARE_OP && !must_be_calling);
  return yields_value && returns_top(instructions.subspan(running + 1));
}

}  // namespace

bool is_returned_to(const PyFrameObject* caller) {
  PyFrameObject* const innermost = PyEval_GetFrame();
  for (PyFrameObject* frame = innermost; frame != caller; frame = state::frame_below(frame)) {
    if (!frame || !returns_pending_value(frame, frame != innermost)) return false;
  }
  return true;
}

}  // namespace fusee::symbolic
