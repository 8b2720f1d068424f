#include "codegen/cache/pruning.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace fusee::codegen {
namespace {

using std::filesystem::path;

/// A file takes whole blocks of the disk.
constexpr uint64_t kBlockBytes = 4096;

uint64_t blocks_of(uint64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes; }

struct KeptFile {
  path name;
  std::pair<time_t, long> last_use;
  uint64_t blocks = 0;
};

/// A process that is killed while it writes leaves a temporary file.
bool has_our_name(const std::string& name) {
  return name.ends_with(kEntrySuffix) || (name.starts_with(".fusee-") && name.ends_with(".tmp"));
}

std::vector<KeptFile> list_entries(const path& folder) {
  std::vector<KeptFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end; file.increment(error)) {
    struct stat status{};
    if (!has_our_name(file->path().filename()) || lstat(file->path().c_str(), &status) != 0) continue;
    if (S_ISREG(status.st_mode) && status.st_uid == geteuid())
      files.push_back({file->path(), {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, blocks_of(status.st_size)});
  }
  return files;
}

/// Gives the blocks that are left.
uint64_t prune(const path& folder, uint64_t most_blocks) {
  std::vector<KeptFile> files = list_entries(folder);
  std::ranges::sort(files, {}, &KeptFile::last_use);
  uint64_t blocks = 0;
  for (const KeptFile& file : files) blocks += file.blocks;
  for (auto file = files.begin(); blocks > most_blocks; ++file) {
    unlink(file->name.c_str());
    blocks -= file->blocks;
  }
  return blocks;
}

}  // namespace

void account_for(const path& folder, uint64_t entry_bytes, uint64_t most_bytes) {
  const int tally =
      open((folder / "tally").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
  const auto closing = llvm::make_scope_exit([&] {
    if (tally >= 0) close(tally);
  });
  const std::string marks(blocks_of(entry_bytes), '\0');
  const bool is_counted = tally >= 0 && ::write(tally, marks.data(), marks.size()) == std::ssize(marks);
  const uint64_t most_blocks = most_bytes / kBlockBytes;
  // With a tally that cannot be written, the size is not known, so the folder is listed each time.
  if (is_counted && std::cmp_less_equal(lseek(tally, 0, SEEK_CUR), most_blocks)) return;
  const uint64_t left = prune(folder, most_blocks * 3 / 4);
  if (is_counted) std::ignore = ftruncate(tally, static_cast<off_t>(left));
}

}  // namespace fusee::codegen
