#include "runtime/launch.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "runtime/parallel.h"

namespace fusee::runtime {
namespace {

constexpr int64_t kMaxPiecesPerShare = 16;
/// In units of what is worth a thread. Taking a piece must cost next to nothing.
constexpr double kLeastPiece = 4;
constexpr int64_t kMaxNeighbours = 3;

/// The tasks of one job that one thread starts with. It fills a cache line, so that no two threads contend by chance.
struct alignas(64) Share {
  int64_t next;
  int64_t end;
  int64_t piece;
  const Job* job;

  uint32_t drain() {
    const std::atomic_ref<int64_t> cursor(next);
    uint32_t flags = 0;
    while (cursor.load(std::memory_order_relaxed) < end) {
      const int64_t begin = cursor.fetch_add(piece, std::memory_order_relaxed);
      if (begin < end) flags |= job->kernel(job->arguments, begin, std::min(begin + piece, end));
    }
    return flags;
  }
};

/// One share of each job for the first thread, then for the second, and so on. They last until this thread's next call.
std::span<Share> share_out(std::span<const Job> jobs, int64_t threads) {
  thread_local std::vector<Share> shares;
  shares.resize(threads * jobs.size());
  int64_t first_thread = 0;
  for (size_t index = 0; index < jobs.size(); ++index) {
    const Job& job = jobs[index];
    const double pieces = std::clamp<double>(job.worth / kLeastPiece, 1, threads * kMaxPiecesPerShare);
    const auto piece = static_cast<int64_t>(std::ceil(static_cast<double>(job.tasks) / pieces));
    // Jobs with too few tasks for all threads take turns.
    const int64_t turn = job.tasks < threads ? first_thread++ : 0;
    for (int64_t part = 0; part < threads; ++part) {
      shares[((part + turn) % threads * jobs.size()) + index] = {job.tasks * part / threads,
                                                                 job.tasks * (part + 1) / threads, piece, &job};
    }
  }
  return shares;
}

}  // namespace

uint32_t run_in_parallel(std::span<const Job> jobs) {
  double worth = 0;
  int64_t tasks = 0;
  for (const Job& job : jobs) {
    worth += job.worth;
    tasks += job.tasks;
  }
  const auto threads =
      static_cast<int64_t>(std::clamp<double>(std::min<double>(worth, tasks), 1, at::get_num_threads()));

  if (threads == 1) {
    uint32_t flags = 0;
    for (const Job& job : jobs) flags |= job.kernel(job.arguments, 0, job.tasks);
    return flags;
  }

  const std::span<Share> shares = share_out(jobs, threads);
  std::atomic<uint32_t> flags = 0;
  parallel_for(threads, 1, [&](int64_t begin, int64_t end) {
    uint32_t raised = 0;
    for (int64_t owner = begin; owner < std::min(end + kMaxNeighbours, begin + threads); ++owner) {
      for (Share& share : shares.subspan(owner % threads * jobs.size(), jobs.size())) raised |= share.drain();
    }
    if (raised != 0) flags |= raised;
  });
  return flags;
}

}  // namespace fusee::runtime
