#include "graph/spelling.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <utility>

#include "sym/parser.h"

namespace fusee::graph {
namespace {

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"call", "literal", "constant", "number", "iota", "elementwise", "view", "remap", "pad", "cat", "reduce", "matmul",
     "attention", "update", "scatter", "require", "guard", "read"});
static_assert(kKindNames.size() == static_cast<size_t>(Kind::Read) + 1);

constexpr auto kBrackets = std::to_array<Brackets>({{},
                                                    {},
                                                    {"tensors[", "]"},
                                                    {"optional[", "]"},
                                                    {"number(", ")"},
                                                    {"wrapped_number(", ")"},
                                                    {"ints[", "]"},
                                                    {"scalars[", "]"}});
static_assert(kBrackets.size() == static_cast<size_t>(Argument::Form::ScalarList) + 1);

}  // namespace

std::string_view name_of(Kind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

std::optional<Kind> kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  return found == kKindNames.end() ? std::nullopt : std::optional(static_cast<Kind>(found - kKindNames.begin()));
}

std::string_view name_of(c10::ScalarType dtype) {
  const std::optional<scalar::DType> native = native_dtype(dtype);
  return native ? scalar::name_of(*native) : c10::toString(dtype);
}

std::optional<c10::ScalarType> dtype_named(std::string_view name) {
  for (int code = 0; code < static_cast<int>(c10::ScalarType::Undefined); ++code) {
    if (name_of(static_cast<c10::ScalarType>(code)) == name) return static_cast<c10::ScalarType>(code);
  }
  return std::nullopt;
}

Brackets brackets_of(Argument::Form form) { return kBrackets.at(static_cast<size_t>(form)); }

std::optional<Argument::Form> accept_bracket(sym::Scanner& scanner) {
  for (size_t form = 0; form < kBrackets.size(); ++form) {
    const std::string_view open = kBrackets[form].open;
    if (!open.empty() && scanner.accept(open)) return static_cast<Argument::Form>(form);
  }
  return std::nullopt;
}

void write_exprs(std::ostream& out, const sym::Exprs& exprs) {
  write_each(out, exprs, [&](const sym::Expr& expr) { out << expr; });
}

void write_hexadecimal(std::ostream& out, char byte) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const auto code = static_cast<unsigned char>(byte);
  out.put(kDigits[code / 16]).put(kDigits[code % 16]);
}

void write_quoted(std::ostream& out, std::string_view text) {
  out << '"';
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      write_hexadecimal(out << "\\x", c);
    } else {
      out << (c == '"' || c == '\\' ? "\\" : "") << c;
    }
  }
  out << '"';
}

void write_type(std::ostream& out, const Type& type) {
  write_exprs(out << name_of(type.dtype) << '[', type.sizes);
  out << ']';
  if (type.strides != Type::contiguous(type.dtype, type.sizes).strides) {
    write_exprs(out << '{', type.strides);
    out << '}';
  }
  if (type.device != c10::Device(c10::kCPU)) out << '@' << type.device;
}

sym::Exprs read_exprs(sym::Scanner& scanner, std::string_view close) {
  sym::Exprs exprs;
  scanner.items_until(close, [&] { exprs.push_back(sym::parse(scanner)); });
  return exprs;
}

Type read_type(sym::Scanner& scanner) {
  const std::string_view name = scanner.word();
  const std::optional<c10::ScalarType> dtype = dtype_named(name);
  if (!dtype) throw std::invalid_argument(c10::str("there is no dtype '", name, "'"));
  scanner.expect("[");
  sym::Exprs sizes = read_exprs(scanner, "]");
  if (sizes.size() > kMostDimensions) {
    throw std::invalid_argument(c10::str("a tensor has more than the limit of ", kMostDimensions, " dimensions"));
  }
  Type type = scanner.accept("{") ? Type{*dtype, std::move(sizes), read_exprs(scanner, "}")}
                                  : Type::contiguous(*dtype, std::move(sizes));
  if (type.strides.size() != type.sizes.size()) throw std::invalid_argument("a type needs one stride for each size");
  if (scanner.accept("@")) type.device = c10::Device(std::string(scanner.word(":")));
  return type;
}

}  // namespace fusee::graph
