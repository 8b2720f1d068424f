// Any file is a function or a fusee::Error. Mutations would stop at the lengths and the checksums, so an input is
// either a whole file, whose checksums are mended, or a manifest and its blocks with a zero byte between each and the
// next.
#include <c10/core/CPUAllocator.h>
#include <fusee/error.h>
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <sstream>
#include <string>

#include "api/saved/loaded.h"
#include "graph/failure.h"
#include "store/file.h"
#include "store/manifest.h"

namespace fusee::store {
namespace {

constexpr size_t kHeaderBytes = 32;

void mend_checksum(std::string& file, size_t position) {
  const uint32_t sum = crc32_z(0, reinterpret_cast<const Bytef*>(file.data()), position);
  std::memcpy(&file[position], &sum, sizeof sum);
}

Saved read_whole(std::string file) {
  if (file.size() >= kHeaderBytes + sizeof(uint32_t)) {
    mend_checksum(file, kHeaderBytes);
    mend_checksum(file, file.size() - sizeof(uint32_t));
  }
  std::istringstream stream(file);
  return read(stream);
}

Saved read_parts(const std::string& input) {
  std::istringstream parts(input);
  Archive archive;
  std::getline(parts, archive.manifest, '\0');
  for (std::string part; std::getline(parts, part, '\0');) {
    archive.blocks.emplace_back(c10::Storage::use_byte_size_t(), part.size(), c10::GetCPUAllocator());
    std::ranges::copy(part, static_cast<char*>(archive.blocks.back().mutable_data()));
  }
  return read_manifest(archive);
}

void load(const std::string& input) {
  try {
    graph::with_context([&] {
      const api::Loaded loaded(input.starts_with('{') ? read_parts(input) : read_whole(input));
      write_manifest(loaded.saved());
    });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
}

}  // namespace
}  // namespace fusee::store

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fusee::store::load({reinterpret_cast<const char*>(data), size});
  return 0;
}
