#include "store/file.h"

#include <fusee/error.h>

#include <fstream>
#include <system_error>

#include "store/manifest.h"

namespace fusee::store {

void write(const Saved& saved, const std::filesystem::path& path) { write_archive(write_manifest(saved), path); }

Saved read(std::istream& file) { return read_manifest(read_archive(file)); }

Saved read(const std::filesystem::path& path) {
  std::error_code error;
  // Opening a pipe would wait for a writer.
  if (!std::filesystem::is_regular_file(path, error)) throw Error(error ? error.message() : "it is not a file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(std::generic_category().message(errno));
  return read(file);
}

}  // namespace fusee::store
