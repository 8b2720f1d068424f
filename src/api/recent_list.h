// A list that only grows, so that calls can search it without a lock.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

namespace fusee::api {

template <typename Item, int Capacity>
class RecentList {
 public:
  int size() const { return size_.load(std::memory_order_acquire); }
  bool is_full() const { return size() == Capacity; }
  Item& operator[](int index) const { return *items_[index]; }
  /// The item that was found last, or else the first.
  Item& recent() const { return *items_[recent_.load(std::memory_order_acquire)]; }

  /// An item that `accepts` is true of, or null. Starts with the recent one.
  template <typename Accepts>
  Item* find(Accepts accepts) {
    const int first = recent_.load(std::memory_order_acquire);
    const int count = size();
    for (int tried = 0, index = first; tried < count; ++tried, index = index + 1 == count ? 0 : index + 1) {
      if (!accepts(*items_[index])) continue;
      if (index != first) recent_.store(index, std::memory_order_release);
      return items_[index].get();
    }
    return nullptr;
  }

  /// Drops the item, and gives null, if other threads have filled the list meanwhile.
  Item* publish(std::unique_ptr<Item> item) {
    const std::scoped_lock lock(mutex_);
    const int index = size();
    if (index == Capacity) return nullptr;
    items_[index] = std::move(item);
    size_.store(index + 1, std::memory_order_release);
    return items_[index].get();
  }

 private:
  std::atomic<int> size_ = 0;
  std::atomic<int> recent_ = 0;
  std::array<std::unique_ptr<Item>, Capacity> items_;
  std::mutex mutex_;
};

}  // namespace fusee::api
