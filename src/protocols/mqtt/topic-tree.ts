// Values by topic or by filter, found in time that follows the matches and not the size of the tree.
import { matches, overlap } from "./topics.ts";

/** A node exists only for a key or a fork, so a key costs at most two however many levels it has. */
interface TreeNode<T> {
  /** The levels that all keys below it start with. */
  readonly key: string;
  readonly depth: number;
  value: T | undefined;
  /** By the level that follows `key`. */
  children: Map<string, TreeNode<T>> | undefined;
}

const nodeFor = <T>(key: string, depth: number): TreeNode<T> => ({ key, depth, value: undefined, children: undefined });

export class TopicTree<T> {
  readonly #root = nodeFor<T>("", 0);

  get isEmpty(): boolean {
    return !this.#root.children?.size;
  }

  get(key: string): T | undefined {
    const node = this.#pathTo(key.split("/")).at(-1);
    return node?.key === key ? node.value : undefined;
  }

  set(key: string, value: T): void {
    const levels = key.split("/");
    let node = this.#root;
    while (node.depth < levels.length) {
      const level = levels[node.depth] as string;
      node.children ??= new Map();
      let next = node.children.get(level) ?? nodeFor<T>(key, levels.length);
      const theirs = next.depth > node.depth + 1 ? next.key.split("/") : levels;
      let shared = node.depth + 1;
      while (shared < next.depth && theirs[shared] === levels[shared]) shared++;
      if (shared < next.depth) {
        const children = new Map([[theirs[shared] as string, next]]);
        next = Object.assign(nodeFor<T>(levels.slice(0, shared).join("/"), shared), { children });
      }
      node.children.set(level, next);
      node = next;
    }
    node.value = value;
  }

  delete(key: string): void {
    const levels = key.split("/");
    const path = this.#pathTo(levels);
    let node = path.pop();
    if (node?.key !== key) return;
    node.value = undefined;
    for (let parent = path.pop(); parent && node.value === undefined; node = parent, parent = path.pop()) {
      if ((node.children?.size ?? 0) > 1) return;
      const only = node.children?.values().next().value;
      const level = levels[parent.depth] as string;
      if (only) parent.children?.set(level, only);
      else parent.children?.delete(level);
    }
  }

  /** In a tree of filters: the values of those that match the topic. */
  matching(topic: string): T[] {
    const levels = topic.split("/");
    const found: T[] = [];
    const open = [this.#root];
    for (let node = open.pop(); node; node = open.pop()) {
      if (node.value !== undefined && matches(node.key, topic)) found.push(node.value);
      const { children, depth } = node;
      if (!children || depth > levels.length) continue;
      for (const level of depth < levels.length ? [levels[depth] as string, "+", "#"] : ["#"]) {
        const child = children.get(level);
        if (child) open.push(child);
      }
    }
    return found;
  }

  /** In a tree of topics: the values of those that any of the filters matches, each once. */
  matchedBy(filters: readonly string[], size: number): Set<T> {
    const found = new Set<T>();
    let steps = 0;
    for (const filter of filters) {
      steps += this.#search(filter, (value) => found.add(value));
      if (steps <= size || filters.length <= 2) continue;
      // Filters such as "+/+/x" each visit every topic. Then one pass for them all is quicker.
      const wanted = new TopicTree<true>();
      for (const each of filters) wanted.set(each, true);
      this.#search(undefined, (value, topic) => wanted.matching(topic).length > 0 && found.add(value));
      break;
    }
    return found;
  }

  /** With no filter it finds all. Gives the number of nodes visited. */
  #search(filter: string | undefined, onFound: (value: T, topic: string) => void): number {
    const levels = filter?.split("/") ?? ["#"];
    const wildFrom = levels.at(-1) === "#" ? levels.length - 1 : Number.POSITIVE_INFINITY;
    const open = [this.#root];
    for (const { key, depth, value, children } of open) {
      if (value !== undefined && (filter === undefined || matches(filter, key))) onFound(value, key);
      if (!children || (filter !== undefined && depth > 0 && !overlap(filter, `${key}/#`))) continue;
      const level = depth >= wildFrom ? "+" : levels[depth];
      if (level === undefined) continue;
      for (const child of level === "+" ? children.values() : [children.get(level)]) if (child) open.push(child);
    }
    return open.length;
  }

  /** Looks only at the levels where the tree forks, so the last node may have another key. */
  #pathTo(levels: readonly string[]): TreeNode<T>[] {
    const path: TreeNode<T>[] = [];
    for (let node: TreeNode<T> | undefined = this.#root; node; ) {
      path.push(node);
      const level: string | undefined = levels[node.depth];
      node = level === undefined ? undefined : node.children?.get(level);
    }
    return path;
  }
}
