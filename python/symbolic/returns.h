// Looks ahead in the running bytecode, to tell where a value goes.
#pragma once

#include "state/cpython.h"

namespace fusee::symbolic {

/// Whether all that happens to the value of the running instruction is that it is put in tuples, lists and dicts, and
/// returned until it reaches `caller`. False where that is not plain to see.
bool is_returned_to(const PyFrameObject* caller);

}  // namespace fusee::symbolic
