// An intrusive list: constant-time removal from anywhere, and no allocation.
#pragma once

namespace tagwire {

/// A base class for each list that an object can be in at once; `Role` tells them apart.
template <class Role = void>
struct Hook {
  [[nodiscard]] bool linked() const { return next != nullptr; }

  /// Leaves whichever list holds this, if any.
  void unlink() {
    if (linked()) unlink_linked();
  }
  void unlink_linked() {
    previous->next = next;
    next->previous = previous;
    next = nullptr;
  }

  Hook* next = nullptr;
  Hook* previous = nullptr;
};

/// Owns none of its items.
template <class T, class Role = void>
class List {
 public:
  List() { end_.next = end_.previous = &end_; }
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  ~List() = default;

  [[nodiscard]] bool empty() const { return end_.next == &end_; }

  /// Each of these is null past the end.
  [[nodiscard]] T* front() const { return item(end_.next); }
  [[nodiscard]] T* back() const { return item(end_.previous); }
  [[nodiscard]] T* after(const T& it) const { return item(static_cast<const Node&>(it).next); }
  [[nodiscard]] T* before(const T& it) const { return item(static_cast<const Node&>(it).previous); }

  void push_back(T& it) { insert(it, end_.previous, &end_); }
  void push_front(T& it) { insert(it, &end_, end_.next); }
  /// At the front if `before` is null.
  void insert_after(T* before, T& it) {
    Node* previous = before != nullptr ? static_cast<Node*>(before) : &end_;
    insert(it, previous, previous->next);
  }

  T* pop_front() {
    T* first = front();
    if (first != nullptr) remove(*first);
    return first;
  }

  static void remove(T& it) { static_cast<Node&>(it).unlink(); }
  [[nodiscard]] static bool holds(const T& it) { return static_cast<const Node&>(it).linked(); }

  /// `visit` may remove the item that it is given, but no other.
  template <class Visit>
  void for_each(const Visit& visit) {
    for (T* it = front(); it != nullptr;) {
      T* const next = after(*it);
      visit(*it);
      it = next;
    }
  }

 private:
  using Node = Hook<Role>;

  T* item(Node* node) const { return node == &end_ ? nullptr : static_cast<T*>(node); }

  static void insert(Node& node, Node* previous, Node* next) {
    node.previous = previous;
    node.next = next;
    previous->next = next->previous = &node;
  }

  Node end_;
};

}  // namespace tagwire
