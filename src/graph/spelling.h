// How the text form of a graph spells names, types and constants, both ways.
//
//   types      f32[2, 3]   i64[3, 2]{1, 3}   ComplexFloat[]@meta      strides only where they are not contiguous
//   numbers    true   3   3.0   -inf   complex(1.0, 2.0)              floats by the fewest digits that read back
//   symbolic   2*p0{0..9} + 1   float(p1{..})   bool(p2{0..1})   float(0.5)
//   lists      [1, 2]   list<float>[0.5]
//   tensors    wrapped(2.5)   tensor(f32[2], [1.0, 2.0])   undefined  elements in the order of memory, gaps included
//   others     None   "text"   device("cpu")   f32
#pragma once

#include <optional>
#include <ostream>
#include <string_view>

#include "graph/graph.h"
#include "sym/scanner.h"

namespace fusee::graph {

std::string_view name_of(Kind kind);
std::optional<Kind> kind_named(std::string_view name);
std::string_view name_of(c10::ScalarType dtype);

/// What stands around the tensors or the numbers of an argument. A constant and a lone tensor have nothing.
struct Brackets {
  std::string_view open;
  std::string_view close;
};
Brackets brackets_of(Argument::Form form);
/// Moves past the opening bracket that comes next, if one does.
std::optional<Argument::Form> accept_bracket(sym::Scanner& scanner);

/// Writes `items` with commas between, each by `write_item(item)`.
template <class Items, class WriteItem>
void write_each(std::ostream& out, const Items& items, WriteItem write_item) {
  const char* separator = "";
  for (const auto& item : items) {
    out << separator;
    write_item(item);
    separator = ", ";
  }
}

void write_exprs(std::ostream& out, const sym::Exprs& exprs);
void write_number(std::ostream& out, const sym::Number& number);
void write_quoted(std::ostream& out, std::string_view text);
void write_type(std::ostream& out, const Type& type);
void write_constant(std::ostream& out, const c10::IValue& constant);

/// These throw at what they cannot read. A list of expressions has been opened, and ends at `close`.
sym::Exprs read_exprs(sym::Scanner& scanner, std::string_view close);
sym::Number read_number(sym::Scanner& scanner);
Type read_type(sym::Scanner& scanner);
c10::IValue read_constant(sym::Scanner& scanner);

}  // namespace fusee::graph
