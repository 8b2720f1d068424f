// How the text form of a graph spells names and types, both ways.
//
//   f32[2, 3]   i64[3, 2]{1, 3}   ComplexFloat[]@meta      strides only where they are not contiguous
#pragma once

#include <optional>
#include <ostream>
#include <string_view>

#include "graph/graph.h"
#include "sym/scanner.h"

namespace fusee::graph {

/// Of a type that is read.
inline constexpr size_t kMostDimensions = 64;

std::string_view name_of(Kind kind);
std::optional<Kind> kind_named(std::string_view name);
std::string_view name_of(c10::ScalarType dtype);
std::optional<c10::ScalarType> dtype_named(std::string_view name);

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
void write_hexadecimal(std::ostream& out, char byte);
void write_quoted(std::ostream& out, std::string_view text);
void write_type(std::ostream& out, const Type& type);

/// These throw at what they cannot read. A list of expressions has been opened, and ends at `close`.
sym::Exprs read_exprs(sym::Scanner& scanner, std::string_view close);
Type read_type(sym::Scanner& scanner);

}  // namespace fusee::graph
