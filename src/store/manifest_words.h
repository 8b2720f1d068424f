// The manifest's names for the runtime's enumerators, in their order. The names are part of the format.
#pragma once

#include <array>
#include <string_view>

namespace fusee::store {

/// `runtime::Parameters::Source::Kind`
inline constexpr std::array<std::string_view, 3> kSourceNames = {"number", "size", "stride"};
/// `runtime::Boundary::Result::From`
inline constexpr std::array<std::string_view, 3> kOriginNames = {"input", "output", "result"};
/// `runtime::Boundary::Result::As`
inline constexpr std::array<std::string_view, 5> kRelationNames = {"itself", "restrided", "view", "detached", "data"};

}  // namespace fusee::store
