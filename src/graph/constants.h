// How the text form of a graph spells constants, both ways.
//
//   numbers    true   3   3.0   -inf   complex(1.0, 2.0)        floats as sym/parser.h says
//   lists      [1, 2]   list<float>[0.5]
//   tensors    wrapped(2.5)   undefined   tensor(f32[2], [1.0, 2.0])   bytes(i16[2], 01000200)
//   others     None   "text"   device("cpu")   f32   channels_last   strided
//
// A tensor's elements, or its bytes in hexadecimal, are in the order of memory, gaps included.
#pragma once

#include <ATen/core/ivalue.h>

#include <ostream>

#include "sym/scanner.h"

namespace fusee::graph {

void write_constant(std::ostream& out, const c10::IValue& constant);
/// A dtype, a layout or a memory format is held as a plain integer, which only its `formal` argument gives a name.
void write_constant(std::ostream& out, const c10::IValue& constant, const c10::Argument& formal);
/// Exact for any dtype.
void write_bytes(std::ostream& out, const at::Tensor& tensor);

/// Whether it is one of the integers that have a name, if `formal` takes only those.
bool has_name_if_needed(const c10::IValue& constant, const c10::Argument& formal);

/// Throws at what it cannot read.
c10::IValue read_constant(sym::Scanner& scanner);

}  // namespace fusee::graph
