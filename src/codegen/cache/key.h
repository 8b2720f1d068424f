// Names a kernel by everything that shapes its code.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "loops/nest.h"

namespace fusee::codegen {

struct Machine;

/// A BLAKE3 hash.
using Digest = std::array<char, 32>;

inline std::string_view bytes_of(const Digest& digest) { return {digest.data(), digest.size()}; }

/// Where the parts end counts too.
Digest digest_of(std::initializer_list<std::string_view> parts);

/// Of what all kernels for the machine share: the processor, LLVM's version and this very build of fusee.
Digest digest_of(const Machine& machine);

Digest key_of(const loops::Nest& nest, const Digest& machine);

}  // namespace fusee::codegen
