#include "codegen/cache/disk_cache.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Process.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fusee/error.h>

#include <iostream>

#include "codegen/cache/build_id.h"
#include "codegen/cache/pruning.h"
#include "support/atomic_file.h"
#include "support/debug.h"

namespace fusee::codegen {
namespace {

using std::filesystem::path;

constexpr uint32_t kDefaultMegabytes = 256;

std::string variable(const char* name) { return llvm::sys::Process::GetEnv(name).value_or(""); }

path root_from_environment() {
  if (path chosen = variable("FUSEE_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const path caches = variable("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "fusee";
  const path home = variable("HOME");
  return home.is_absolute() ? home / ".cache/fusee" : path();
}

uint64_t bytes_from_environment() {
  const std::string setting = variable("FUSEE_CACHE_MB");
  uint32_t megabytes = kDefaultMegabytes;
  if (!setting.empty() && !llvm::to_integer(setting, megabytes, 10))
    throw Error("FUSEE_CACHE_MB=" + setting + " is not a whole number of megabytes. Try 256, or 0 for no cache.");
  return uint64_t{megabytes} << 20;
}

void report_trouble(const path& place, const std::string& trouble) {
  if (debugging("cache")) std::cerr << "fusee: the cache cannot use " + place.string() + ": " + trouble + "\n";
}

/// Entries are machine code, so whoever can write one can run anything as the user.
bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// A folder that is there already keeps its permissions.
bool make_private_folder(const path& folder) {
  const std::error_code error = llvm::sys::fs::create_directories(folder.string(), true, llvm::sys::fs::owner_all);
  struct stat status{};
  const bool exists = stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
  if (exists && is_private(status)) return true;
  report_trouble(folder, exists ? "another user owns it or can write it" : error ? error.message() : "it is no folder");
  return false;
}

/// The checks are made on the open file, so that nobody can swap it in between. Reading counts as a use.
std::optional<std::string> read_private_file(const path& file, uint64_t most_bytes) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  const auto closing = llvm::make_scope_exit([&] { close(descriptor); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !is_private(status) || std::cmp_greater(status.st_size, most_bytes))
    return std::nullopt;
  std::string contents(status.st_size, '\0');
  if (::read(descriptor, contents.data(), contents.size()) != status.st_size) return std::nullopt;
  futimens(descriptor, nullptr);
  return contents;
}

Digest seal_of(const Digest& key, std::string_view object) { return digest_of({bytes_of(key), object}); }

}  // namespace

DiskCache DiskCache::from_environment() {
  const uint64_t most_bytes = bytes_from_environment();
  const path root = root_from_environment();
  // Without an id, a build could not tell its own code from that of another.
  return most_bytes == 0 || root.empty() || build_id().empty() ? DiskCache() : DiskCache(root, most_bytes);
}

DiskCache::DiskCache(const path& root, uint64_t most_bytes) : folder_(root / "fusee-kernels") {
  if (make_private_folder(root) && make_private_folder(folder_)) most_bytes_ = most_bytes;
}

path DiskCache::path_of(const Digest& key) const {
  return folder_ / llvm::toHex(bytes_of(key), /*LowerCase=*/true).append(kEntrySuffix);
}

std::optional<std::string> DiskCache::find(const Digest& key) const {
  if (most_bytes_ == 0) return std::nullopt;
  std::optional<std::string> entry = read_private_file(path_of(key), most_bytes_);
  if (!entry) return std::nullopt;
  const size_t size = entry->size() - std::min(entry->size(), sizeof(Digest));
  if (!entry->ends_with(bytes_of(seal_of(key, {entry->data(), size})))) {
    report_trouble(path_of(key), "it is damaged");
    return std::nullopt;
  }
  entry->resize(size);
  return entry;
}

void DiskCache::keep(const Digest& key, std::string_view object) const {
  if (most_bytes_ == 0) return;
  const Digest seal = seal_of(key, object);
  try {
    write_atomically(path_of(key), std::array{object, bytes_of(seal)}, FileUse::Cache);
  } catch (const std::system_error& error) {
    report_trouble(folder_, error.code().message());
    return;
  }
  account_for(folder_, object.size() + seal.size(), most_bytes_);
}

}  // namespace fusee::codegen
