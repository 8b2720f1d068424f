#include "codegen/cache/key.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/Support/BLAKE3.h>

#include <bit>

#include "codegen/cache/build_id.h"
#include "codegen/machine.h"
#include "loops/fingerprint.h"

namespace fusee::codegen {

Digest digest_of(std::initializer_list<std::string_view> parts) {
  llvm::BLAKE3 hash;
  for (const std::string_view part : parts) {
    hash.update(std::to_string(part.size()) + ':');
    hash.update(llvm::StringRef(part));
  }
  return std::bit_cast<Digest>(hash.final());
}

/// The rest of the Target shapes only the nests, and the back end's options are part of the build.
Digest digest_of(const Machine& machine) {
  const auto& [fma, avx512] = machine.math;
  return digest_of({build_id(), LLVM_VERSION_STRING, machine.builder.getTargetTriple().str(), machine.builder.getCPU(),
                    machine.builder.getFeatures().getString(), fma ? "fma" : "", avx512 ? "avx512" : ""});
}

Digest key_of(const loops::Nest& nest, const Digest& machine) {
  return digest_of({bytes_of(machine), fingerprint(nest)});
}

}  // namespace fusee::codegen
