// Runs in the page's own world before its scripts, and answers the questions of probes.js that only that world can.

/**
 * Installs the listeners that answer probes. It takes its built-ins now, before the page can replace them.
 * @param {(target: EventTarget) => Record<string, unknown[]>} getEventListeners The function from the console's API.
 *   The page must never get hold of it.
 */
export function answerProbes(getEventListeners) {
  /** A framework listens for every kind of event at its root, which nobody means to click. */
  const MAX_EVENT_TYPES = 30;
  const TYPING_EVENTS = "keydown keypress keyup beforeinput textInput input select selectionchange".split(" ");
  const FOCUS_EVENTS = "focus focusin DOMFocusIn blur focusout DOMFocusOut change selectionchange".split(" ");
  const { apply, ownKeys } = Reflect;
  const { composedPath, stopImmediatePropagation } = Event.prototype;
  const { dispatchEvent } = EventTarget.prototype;
  const { createTreeWalker } = Document.prototype;
  const { getRootNode } = Node.prototype;
  const { nextNode } = TreeWalker.prototype;
  const { SHOW_ELEMENT } = NodeFilter;
  const setCurrentNode = /** @type {Function} */ (
    Object.getOwnPropertyDescriptor(TreeWalker.prototype, "currentNode")?.set
  );
  const detailOf = /** @type {Function} */ (Object.getOwnPropertyDescriptor(CustomEvent.prototype, "detail")?.get);
  const AnswerEvent = CustomEvent;

  /**
   * Answers each event of one type with a `guichet:answer` event, and hides the question from the page.
   * @param {string} type
   * @param {(target: any, detail: any, path: EventTarget[]) => unknown} answer
   */
  function serve(type, answer) {
    const reply = (/** @type {Event} */ event) => {
      apply(stopImmediatePropagation, event, []);
      try {
        const path = apply(composedPath, event, []);
        const detail = answer(path[0], apply(detailOf, event, []), path);
        apply(dispatchEvent, window, [new AnswerEvent("guichet:answer", { detail })]);
      } catch {
        // The question goes unanswered. An error here would show in the page's console.
      }
    };
    addEventListener(type, reply, true);
  }

  /**
   * Tells whether the element itself listens for a click, a press or a release.
   * @param {Node} element
   * @returns {boolean}
   */
  function hasClickListener(element) {
    const types = ownKeys(getEventListeners(element));
    for (let index = 0; types.length <= MAX_EVENT_TYPES && index < types.length; index++) {
      const type = types[index];
      const isPress = type === "mousedown" || type === "mouseup" || type === "pointerdown" || type === "pointerup";
      if (isPress || type === "click" || type === "dblclick" || type === "contextmenu") return true;
    }
    return false;
  }

  /**
   * Returns a 1 or a 0 for `first` and for each element that follows it, up to `count` digits.
   * @param {Node} first
   * @param {number} count
   * @returns {string}
   */
  function listClickListeners(first, count) {
    const walker = apply(createTreeWalker, document, [apply(getRootNode, first, []), SHOW_ELEMENT]);
    apply(setCurrentNode, walker, [first]);
    let digits = "";
    /** @type {Node | null} */
    let node = first;
    while (node && digits.length < count) {
      digits += hasClickListener(node) ? "1" : "0";
      node = apply(nextNode, walker, []);
    }
    return digits;
  }

  /**
   * Returns a 1 if anything on an event's way listens for one of the types, and else a 0.
   * @param {EventTarget[]} path
   * @param {string[]} types
   * @returns {string}
   */
  function findListener(path, types) {
    for (let depth = 0; depth < path.length; depth++) {
      const listeners = getEventListeners(path[depth]);
      for (let index = 0; index < types.length; index++) if (types[index] in listeners) return "1";
    }
    return "0";
  }

  /**
   * Returns the text in the model of a CodeMirror, Ace or Monaco editor.
   * @param {any} editor
   * @returns {string | undefined}
   */
  function modelText(editor) {
    const content = editor.querySelector(".cm-content");
    const view = content?.cmTile?.view ?? content?.cmView?.view;
    const isShown = (/** @type {any} */ model) => model.uri.toString() === editor.dataset.uri;
    const monacoModel = Reflect.get(window, "monaco")?.editor?.getModels().find(isShown);
    return view?.state.doc.toString() ?? (editor.CodeMirror ?? editor.env?.editor ?? monacoModel)?.getValue();
  }

  serve("guichet:listeners", listClickListeners);
  serve("guichet:keys", (_field, _detail, path) => findListener(path, TYPING_EVENTS));
  serve("guichet:focus", (_element, _detail, path) => findListener(path, FOCUS_EVENTS));
  serve("guichet:editor", modelText);
}
