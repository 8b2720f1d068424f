#include "codegen/cache/build_id.h"

#include <link.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <span>

namespace fusee::codegen {
namespace {

using Segment = ElfW(Phdr);

std::string_view find_id(const char* notes, const Segment& segment) {
  const auto padded = [&](size_t bytes) { return llvm::alignTo(bytes, std::max<size_t>(segment.p_align, 4)); };
  for (size_t at = 0; at < segment.p_memsz;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    const char* owner = notes + at + sizeof(note);
    const size_t contents = padded(at + sizeof(note) + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && std::string_view(owner) == "GNU") return {notes + contents, note.n_descsz};
    at = padded(contents + note.n_descsz);
  }
  return {};
}

/// Reads the id into `result` and stops the search, if this is our binary.
int visit_binary(dl_phdr_info* binary, size_t /*size*/, void* result) {
  const std::span segments(binary->dlpi_phdr, binary->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&visit_binary) - binary->dlpi_addr;
  const auto is_here = [&](const Segment& each) {
    return each.p_type == PT_LOAD && here - each.p_vaddr < each.p_memsz;
  };
  if (std::ranges::none_of(segments, is_here)) return 0;
  auto& id = *static_cast<std::string_view*>(result);
  for (const Segment& segment : segments) {
    if (segment.p_type == PT_NOTE && id.empty())
      id = find_id(reinterpret_cast<const char*>(binary->dlpi_addr + segment.p_vaddr), segment);
  }
  return 1;
}

std::string_view read_id() noexcept {
  std::string_view id;
  dl_iterate_phdr(visit_binary, &id);
  return id;
}

/// It is read on loading, as a fork at the same time could leave the child with the dynamic linker's lock held.
const std::string_view kBuildId = read_id();

}  // namespace

std::string_view build_id() { return kBuildId; }

}  // namespace fusee::codegen
