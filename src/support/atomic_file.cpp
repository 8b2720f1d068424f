#include "support/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <string>
#include <system_error>

namespace fusee {
namespace {

namespace fs = std::filesystem;

template <class Result>
Result or_errno(Result result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

/// A file beside `target` that is removed unless it is published.
class Draft {
 public:
  // Not by mkstemp, which ignores the umask.
  Draft(const fs::path& target, mode_t mode)
      : path_(target.parent_path() / (".fusee-" + std::to_string(std::random_device()()) + ".tmp")),
        descriptor_(or_errno(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode))) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    ::close(descriptor_);
    if (!path_.empty()) ::unlink(path_.c_str());
  }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
      if (count >= 0 || errno != EINTR) bytes.remove_prefix(or_errno(count));
    }
  }

  void permit(fs::perms permissions) const { fs::permissions(path_, permissions); }
  void sync() const { or_errno(::fsync(descriptor_)); }

  void publish(const fs::path& target) {
    fs::rename(path_, target);
    path_.clear();
  }

 private:
  fs::path path_;
  int descriptor_;
};

/// Also where the last link dangles. `fs::status` has ruled out a loop.
fs::path behind_links(fs::path path) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

void write_cache(const fs::path& path, std::span<const std::string_view> parts) {
  Draft draft(path, S_IRUSR | S_IWUSR);
  for (const std::string_view part : parts) draft.append(part);
  draft.publish(path);
}

void write_document(const fs::path& path, std::span<const std::string_view> parts) {
  const fs::file_status old = fs::status(path);
  // A rename would put a plain file in the place of a device or a pipe.
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    throw std::system_error(std::make_error_code(fs::is_directory(old) ? std::errc::is_a_directory  //
                                                                       : std::errc::not_supported));
  }
  const fs::path target = behind_links(path);
  Draft draft(target, DEFFILEMODE);
  if (fs::exists(old)) draft.permit(old.permissions());
  for (const std::string_view part : parts) draft.append(part);
  draft.sync();
  draft.publish(target);
}

}  // namespace

void write_atomically(const fs::path& path, std::span<const std::string_view> parts, FileUse use) {
  (use == FileUse::Cache ? write_cache : write_document)(path, parts);
}

}  // namespace fusee
