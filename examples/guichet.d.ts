// The API of Guichet's scripts. `guichet types` writes this file from the tools' declarations.
// A script also has console, the timers, URL and URLSearchParams, which TypeScript's "webworker" library declares.

/** What the caller gave as args. */
declare const args: any;

declare const g: {
  sleep(milliseconds: number): Promise<void>;
  /** Tells whoever watches the script how far it has come. */
  progress(done: number, total?: number, message?: string): void;
  tools: {
    /** Calls any granted tool. Its arguments and its result are spelled as the tool spells them. */
    call(name: string, args?: Record<string, any>): Promise<any>;
  };
  worker: {
    /** In a worker's script: its item, and its own tab, which page functions use unless they are given another. */
    getContext(): { item: NonNullable<ReturnType<typeof g.queue.dequeue>>; tabId: string; queueName: string };
  };
  browser: {
    /** Opens a URL and waits for the page. Only allowed domains open: see domain_list. */
    navigate(options: { url: string; tab?: string; thenSnapshot?: boolean; thenFind?: string }): Promise<BrowserNavigateResult>;
    /** Goes back one page in the tab's history. */
    goBack(options?: { tab?: string }): Promise<BrowserGoBackResult>;
    /** Goes forward one page in the tab's history. */
    goForward(options?: { tab?: string }): Promise<BrowserGoBackResult>;
    /** Loads the tab's address again. A form is never sent a second time. */
    reload(options?: { tab?: string }): Promise<BrowserGoBackResult>;
    /** Gives a tab's address, title, HTTP status, size and scroll position. */
    pageInfo(options?: { tab?: string }): Promise<BrowserPageInfoResult>;
    /** Waits until all the conditions that are given hold. With none, it waits for timeout_ms, or until the operator has answered on a held request. */
    waitFor(options?: { selector?: string; text?: string; url?: string; gone?: boolean; timeoutMs?: number; tab?: string }): Promise<BrowserGoBackResult>;
    /** Lists this conversation's tabs. */
    tabList(): Promise<{ tabs: Array<{ id: string; url: string; title: string | null; current: boolean }> }>;
    /** Opens a new tab, which becomes the current one. */
    tabOpen(options?: { url?: string; background?: boolean }): Promise<BrowserGoBackResult>;
    /** Makes a tab the current one, which page tools use when they are given no tab. */
    tabSelect(options: { tab: string }): Promise<BrowserGoBackResult>;
    /** Closes a tab, and lists those that remain. */
    tabClose(options?: { tab?: string }): Promise<{ tabs: Array<{ id: string; url: string; title: string | null; current: boolean }> }>;
    /** Lists a tab's frames. Snapshot and find read them all. Other tools take a frame's id. */
    frameList(options?: { tab?: string }): Promise<{ frames: Array<{ id: string; parent: string | null; url: string; readable: boolean }> }>;
    /** Gives the page as an outline of its text and controls, frames included. Each control has a ref, for click and type_text. A long page comes in parts. Give ref or selector to read one element alone. */
    snapshot(options?: { cursor?: string; changed?: boolean; ref?: string; selector?: string; frame?: string; tab?: string }): Promise<BrowserSnapshotResult>;
    /** Searches the whole page, frames included, and gives the lines of its snapshot that hold a text. Each comes with its row or the control beside it, and their refs. The text that was found has a ref too. */
    find(options: { text: string; offset?: number; limit?: number; tab?: string }): Promise<BrowserFindResult>;
    /** Lists the elements that match a CSS selector, each with its ref, its text and the attributes asked for. */
    getElements(options: { selector: string; attributes?: Array<string>; offset?: number; limit?: number; frame?: string; tab?: string }): Promise<BrowserGetElementsResult>;
    /** Gives the text that the page or some elements show, with what their fields hold. A table's cells are parted by tabs. */
    getText(options?: { ref?: string; selector?: string; frame?: string; tab?: string }): Promise<{ text: string }>;
    /** Gives the HTML of the page or of one element as it stands now, with its shadow roots and without passwords. */
    getHtml(options?: { ref?: string; selector?: string; frame?: string; tab?: string }): Promise<{ text: string }>;
    /** Gives what the page or one element shows as Markdown, with its headings, links, lists and tables. Best for articles. */
    getMarkdown(options?: { ref?: string; selector?: string; frame?: string; tab?: string }): Promise<{ text: string }>;
    /** Lists the links of the page or of one element, each with its text, its ref and its full address. */
    getLinks(options?: { contains?: string; ref?: string; selector?: string; frame?: string; offset?: number; limit?: number; tab?: string }): Promise<BrowserGetLinksResult>;
    /** Gives a table's or a grid's headers and rows. A cell that spans several places is repeated in each. */
    getTable(options?: { ref?: string; selector?: string; frame?: string; index?: number; scroll?: boolean; offset?: number; limit?: number; tab?: string }): Promise<BrowserGetTableResult>;
    /** Lists the page's forms and fields, each field with its ref and what it holds. A password is never given. */
    getForms(options?: { ref?: string; selector?: string; frame?: string; offset?: number; limit?: number; tab?: string }): Promise<BrowserGetFormsResult>;
    /** Gives the page's title, language, meta tags, canonical and alternate links, and JSON-LD. */
    getMetadata(options?: { tab?: string }): Promise<BrowserGetMetadataResult>;
    /** Reads a repeated item, such as a product card, into one record for each that is shown. */
    extract(options: { selector: string; fields: Record<string, string>; scroll?: boolean; offset?: number; limit?: number; frame?: string; tab?: string }): Promise<BrowserExtractResult>;
    /** Takes a PNG picture of the window, the page or one element. To read or act on it, snapshot serves better. */
    screenshot(options?: { fullPage?: boolean; ref?: string; selector?: string; frame?: string; tab?: string }): Promise<{ url: string; width: number; height: number; scale: number; cutOff: boolean }>;
    /** Prints the page to a PDF file in the workspace. */
    printPdf(options?: { path?: string; paper?: "a4" | "letter"; landscape?: boolean; tab?: string }): Promise<{ path: string; bytes: number }>;
    /** Clicks an element with the mouse, and says what followed. It waits briefly for the element to be ready, and clicks nothing if something covers it. */
    click(options?: { ref?: string; selector?: string; frame?: string; button?: "left" | "right"; double?: boolean; modifiers?: Array<"Alt" | "Control" | "Meta" | "Shift">; tab?: string; thenSnapshot?: boolean; thenFind?: string }): Promise<BrowserNavigateResult>;
    /** Clicks a point of the window, as on a canvas or a map, and says what was there. For an element, use click. */
    clickAt(options: { x: number; y: number; button?: "left" | "right"; double?: boolean; modifiers?: Array<"Alt" | "Control" | "Meta" | "Shift">; tab?: string }): Promise<BrowserGoBackResult>;
    /** Types text into a field or an editor, in place of what it holds, and checks that the text arrived. With no ref or selector, it types where the focus is, at the caret. */
    typeText(options: { ref?: string; selector?: string; frame?: string; text: string; append?: boolean; submit?: boolean; tab?: string; thenSnapshot?: boolean; thenFind?: string }): Promise<BrowserNavigateResult>;
    /** Fills several fields in order: text fields, lists and checkboxes. Each is checked, and nothing is submitted. */
    fillForm(options: { fields: Array<{ ref?: string; selector?: string; frame?: string; value?: string; checked?: boolean }>; tab?: string }): Promise<BrowserGoBackResult>;
    /** Chooses in a `select` element, and checks that the page kept the choice. For any other kind of list, use click. */
    selectOption(options?: { ref?: string; selector?: string; frame?: string; value?: string; values?: Array<string>; tab?: string }): Promise<BrowserGoBackResult>;
    /** Checks or unchecks a checkbox, a radio button or a switch. It clicks only if that is needed. */
    setChecked(options?: { ref?: string; selector?: string; frame?: string; checked?: boolean; tab?: string }): Promise<BrowserGoBackResult>;
    /** Presses a key on the element that has the focus, or on the one that ref or selector names. */
    pressKey(options: { key: string; ref?: string; selector?: string; frame?: string; tab?: string }): Promise<BrowserGoBackResult>;
    /** Drags an element with the mouse, onto another or by a distance. From a point, as on a canvas, it drags by a distance. */
    drag(options?: { ref?: string; selector?: string; frame?: string; x?: number; y?: number; toRef?: string; toSelector?: string; byX?: number; byY?: number; tab?: string }): Promise<BrowserGoBackResult>;
    /** Gives files from the workspace to a file field, or to the button that opens a file chooser. */
    uploadFile(options?: { ref?: string; selector?: string; frame?: string; path?: string; paths?: Array<string>; tab?: string }): Promise<BrowserGoBackResult>;
    /** Answers the dialog that a page has opened: an alert, a confirm, a prompt or "Leave this page?". */
    handleDialog(options: { accept: boolean; text?: string; tab?: string }): Promise<BrowserGoBackResult>;
    /** Runs JavaScript in the page and gives the result as JSON. A promise is awaited, and a function is called. Afterwards the page reaches no new unlisted host until it is left or reloaded. */
    evaluate(options: { expression: string; tab?: string }): Promise<BrowserEvaluateResult>;
    /** Types a secret from the vault into a password or one-time-code field, on a host that it is bound to. For an authenticator's key, it types the present code. You never see the value. */
    fillSecret(options: { name: string; ref?: string; selector?: string; frame?: string; submit?: boolean; tab?: string; thenSnapshot?: boolean; thenFind?: string }): Promise<BrowserNavigateResult>;
    /** Signs in to a page that answered HTTP 401, by Basic or Digest authentication, and loads it again. The password is a secret from the vault that is bound to that host. */
    httpLogin(options: { username: string; name: string; tab?: string }): Promise<BrowserGoBackResult>;
    /** Moves the pointer onto an element, as to open a menu or a tooltip. */
    hover(options?: { ref?: string; selector?: string; frame?: string; tab?: string }): Promise<BrowserGoBackResult>;
    /** Scrolls the page, or the pane around an element, as to make more of a list load. Given only an element, it brings that into view. Reading and clicking need no scrolling. */
    scroll(options?: { direction?: "down" | "up" | "left" | "right" | "top" | "bottom"; amount?: number; ref?: string; selector?: string; frame?: string; tab?: string }): Promise<BrowserGoBackResult>;
    /** Lists the requests that this conversation's tabs have made, newest first. */
    networkList(options?: { contains?: string; kind?: string; failed?: boolean; tab?: string; offset?: number; limit?: number }): Promise<BrowserNetworkListResult>;
    /** Gives one request's headers and body, and its response's, or a WebSocket's latest frames. Cookies, credentials and passwords are masked. */
    networkGet(options: { id: string }): Promise<BrowserNetworkGetResult>;
    /** Saves the requests that network_list shows as a HAR file in the workspace, masked as network_get masks them. */
    networkExportHar(options?: { path?: string; contains?: string; bodies?: boolean }): Promise<{ path: string; bytes: number }>;
    /** Keeps pages from loading the images, scripts and data whose address matches a pattern, in all tabs. Each call replaces the patterns of the last. */
    networkBlock(options: { patterns: Array<string> }): Promise<{ done: string }>;
    /** Lists what pages have written to the console and the errors that they did not catch, newest first. A logged object is given with its fields. */
    consoleList(options?: { level?: "debug" | "info" | "warning" | "error"; contains?: string; tab?: string; offset?: number; limit?: number }): Promise<BrowserConsoleListResult>;
    /** Lists this conversation's downloads, newest first. They are saved in outputs/. */
    downloadList(options?: { offset?: number; limit?: number }): Promise<BrowserDownloadListResult>;
    /** Waits until a download is saved, and says where. It need not have begun yet. */
    downloadWait(options?: { id?: string; timeoutMs?: number }): Promise<BrowserDownloadWaitResult>;
    /** Lists a site's cookies, with their values. */
    cookieList(options?: { url?: string }): Promise<BrowserCookieListResult>;
    /** Sets a cookie for a site, and checks that it was kept. */
    cookieSet(options: { name: string; value: string; url?: string; path?: string; subdomains?: boolean; expires?: number; httpOnly?: boolean; secure?: boolean; sameSite?: "strict" | "lax" | "none" }): Promise<{ done: string }>;
    /** Deletes a site's cookies, or one of them. */
    cookieClear(options?: { name?: string; url?: string }): Promise<{ done: string }>;
    /** Gives what the current page's site keeps in localStorage or sessionStorage. */
    storageGet(options?: { key?: string; area?: "local" | "session"; tab?: string }): Promise<{ items: Record<string, string> }>;
    /** Sets an item in the current page's localStorage or sessionStorage. */
    storageSet(options: { key: string; value: string; area?: "local" | "session"; tab?: string }): Promise<{ done: string }>;
    /** Deletes one item, or all, from the current page's localStorage or sessionStorage. */
    storageClear(options?: { key?: string; area?: "local" | "session"; tab?: string }): Promise<{ done: string }>;
    /** Lists the browser profiles that this agent may use. A profile keeps its logins across restarts. */
    profileList(): Promise<{ profiles: Array<{ name: string; current: boolean; busy: boolean }> }>;
    /** Moves this conversation to a browser profile, whose logins last across restarts, and closes the present tabs. A new name makes a new profile. */
    profileUse(options?: { name?: string }): Promise<{ done: string }>;
    /** Sets the size of the window, in all of this conversation's tabs. It starts at 1280 by 800. */
    setViewport(options: { width: number; height: number; mobile?: boolean }): Promise<BrowserGoBackResult>;
    /** Changes what pages are told of the user and the device, in all of this conversation's tabs. What is not given stays as it is. */
    emulate(options?: { colorScheme?: "light" | "dark"; locale?: string; timezone?: string; userAgent?: string; latitude?: number; longitude?: number; offline?: boolean; reset?: boolean }): Promise<BrowserGoBackResult>;
    /** Lists the pages that this conversation has been on, newest first. */
    historyList(options?: { offset?: number; limit?: number }): Promise<BrowserHistoryListResult>;
    /** Finds pages that this conversation has been on, by their address and title. */
    historySearch(options: { query: string; offset?: number; limit?: number }): Promise<BrowserHistoryListResult>;
    /** Lists the domains that may be opened. */
    domainList(): Promise<{ session: Array<string>; project: Array<string>; global: Array<string>; resources: Array<string> }>;
    /** Asks the operator to allow a domain for this session. */
    domainRequest(options: { domain: string; reason?: string }): Promise<{ session: Array<string>; project: Array<string>; global: Array<string>; resources: Array<string> }>;
    /** Fetches a page and reads its HTML, with no tab, cookies, style sheets or JavaScript. It is much faster than navigate, and many calls can run at once. Only allowed domains open. */
    fetchPage(options: { url: string; read?: "markdown" | "text" | "links" | "table" | "extract"; selector?: string; fields?: Record<string, string>; index?: number; linksIn?: string; delayMs?: number; offset?: number; limit?: number }): Promise<BrowserFetchPageResult>;
    /** Asks the operator to drive this browser for a step that needs a person, such as a login or a captcha, and waits. */
    requestTakeover(options?: { reason?: string }): Promise<{ handedBack: boolean }>;
    /** Waits for the operator to hand the browser back. */
    takeoverWait(): Promise<{ handedBack: boolean }>;
  };
  data: {
    /** Stores JSON under a key, in place of what is there. Collections last, and the project's agents share them. */
    storePut(options: { collection: string; key: string; data: any }): Promise<{ stored: number }>;
    /** Stores several records, all or none. */
    storePutMany(options: { collection: string; records: Array<{ key: string; data: any }> }): Promise<{ stored: number }>;
    /** Gives one record, or null. */
    storeGet(options: { collection: string; key: string }): Promise<{ record: { key: string; data: any; createdAt: string; updatedAt: string } | null }>;
    /** Lists a collection's records. */
    storeList(options: { collection: string; sort?: string; order?: "asc" | "desc"; offset?: number; limit?: number }): Promise<DataStoreListResult>;
    /** Finds the records whose key or values hold all of some words, whatever their case and accents. */
    storeSearch(options: { collection: string; query: string; offset?: number; limit?: number }): Promise<DataStoreListResult>;
    /** Deletes one record. */
    storeDelete(options: { collection: string; key: string }): Promise<{ deleted: boolean }>;
    /** Counts a collection's records. */
    storeCount(options: { collection: string }): Promise<{ count: number }>;
    /** Deletes all of a collection's records. */
    storeClear(options: { collection: string }): Promise<{ cleared: number }>;
    /** Lists the collections, each with its number of records. */
    storeCollections(): Promise<{ names: Array<string>; counts: Record<string, any> }>;
    /** Writes a collection to a CSV, .xlsx, JSON or JSON Lines file in the workspace, oldest first. */
    storeExport(options: { collection: string; path: string; format?: "csv" | "json" | "jsonl" | "xlsx"; delimiter?: string; query?: string }): Promise<{ exported: number; path: string; bytes: number }>;
    /** Reads a CSV, .xlsx, JSON or JSON Lines file of the workspace into a collection, all or nothing. CSV cells stay text. */
    storeImport(options: { collection: string; path: string; format?: "csv" | "json" | "jsonl" | "xlsx"; delimiter?: string; keyField?: string; headerLine?: number; sheet?: string; quotes?: "doubled" | "backslash" | "none"; encoding?: string }): Promise<DataStoreImportResult>;
    /** Adds an item to a queue. Queues last, and the project's agents share them. */
    queueEnqueue(options: { queue: string; data: any; priority?: number; maxRetries?: number; dedupeKey?: string; group?: string }): Promise<{ id: number | null; duplicate: boolean }>;
    /** Adds several items, all or none. */
    queueEnqueueMany(options: { queue: string; items: Array<{ data: any; priority?: number; maxRetries?: number; dedupeKey?: string; group?: string }> }): Promise<{ added: number; duplicates: number }>;
    /** Takes the next item, or gives null. It is yours alone until you commit or abort it, or its lease runs out. */
    queueDequeue(options: { queue: string; leaseSeconds?: number }): Promise<DataQueueDequeueResult>;
    /** Waits for an item and takes it, as queue_dequeue does. It gives null if none comes. */
    queueWait(options: { queue: string; leaseSeconds?: number; timeoutMs?: number }): Promise<DataQueueDequeueResult>;
    /** Finishes an item that you hold, and removes it. */
    queueCommit(options: { id: number; attempt?: number }): Promise<{ committed: boolean }>;
    /** Gives up an item that you hold. It is ready again at once, or a dead letter if it has no retry left. */
    queueAbort(options: { id: number; attempt?: number; error?: string }): Promise<{ deadLettered: boolean }>;
    /** Gives the next item without taking it, or null. */
    queuePeek(options: { queue: string }): Promise<DataQueueDequeueResult>;
    /** Counts a queue's ready items, and apart from them the leased and the dead. */
    queueCount(options: { queue: string }): Promise<{ count: number; leased: number; dead: number }>;
    /** Lists a queue's ready items, in the order in which they would be taken. */
    queueList(options: { queue: string; offset?: number; limit?: number }): Promise<DataQueueListResult>;
    /** Lists the queues, each with its number of ready items. */
    queueNames(): Promise<{ names: Array<string>; counts: Record<string, any> }>;
    /** Deletes a queue's items, dead letters and dedupe keys. */
    queueClear(options: { queue: string }): Promise<{ cleared: number }>;
    /** Lists the items that have failed too often, each with its last error. */
    queueDeadLetters(options: { queue: string; offset?: number; limit?: number }): Promise<DataQueueDeadLettersResult>;
    /** Puts a dead letter back in its queue, with all its retries. */
    queueRetry(options: { id: number }): Promise<{ retried: boolean }>;
    /** Adds a document for search_query to find, in place of any with that id. */
    searchIndex(options: { id: string; title: string; text: string; uri?: string; scope?: string }): Promise<{ done: string }>;
    /** Finds the documents that hold all of some words, best first, whatever their case and accents. */
    searchQuery(options: { query: string; scope?: string; offset?: number; limit?: number }): Promise<DataSearchQueryResult>;
    /** Gives one indexed document, or null. */
    searchGet(options: { id: string }): Promise<DataSearchGetResult>;
    /** Removes a document from the index. */
    searchDelete(options: { id: string }): Promise<{ deleted: boolean }>;
    /** Counts the indexed documents, in all and by scope. */
    searchStats(): Promise<{ documents: number; scopes: Record<string, number> }>;
  };
  dom: {
    /** Waits until all the conditions that are given hold. With none, it waits for timeout_ms, or until the operator has answered on a held request. */
    waitFor(selector?: string, options?: { text?: string; url?: string; gone?: boolean; timeoutMs?: number; tab?: string }): Promise<BrowserGoBackResult>;
    /** Lists the elements that match a CSS selector, each with its ref, its text and the attributes asked for. */
    getElements(selector: string, options?: { attributes?: Array<string>; offset?: number; limit?: number; frame?: string; tab?: string }): Promise<DomGetElementsResult>;
    /** Gives the text that the page or some elements show, with what their fields hold. A table's cells are parted by tabs. */
    getText(selector?: string, options?: { ref?: string; frame?: string; tab?: string }): Promise<string>;
    /** Gives the HTML of the page or of one element as it stands now, with its shadow roots and without passwords. */
    getHtml(selector?: string, options?: { ref?: string; frame?: string; tab?: string }): Promise<string>;
    /** Gives what the page or one element shows as Markdown, with its headings, links, lists and tables. Best for articles. */
    getMarkdown(selector?: string, options?: { ref?: string; frame?: string; tab?: string }): Promise<string>;
    /** Lists the links of the page or of one element, each with its text, its ref and its full address. */
    getLinks(selector?: string, options?: { contains?: string; ref?: string; frame?: string; offset?: number; limit?: number; tab?: string }): Promise<Array<{ ref: string; text: string; url: string; visible: boolean }>>;
    /** Gives a table's or a grid's headers and rows. A cell that spans several places is repeated in each. */
    getTable(selector?: string, options?: { ref?: string; frame?: string; index?: number; scroll?: boolean; offset?: number; limit?: number; tab?: string }): Promise<BrowserGetTableResult>;
    /** Reads a repeated item, such as a product card, into one record for each that is shown. */
    extract(selector: string, fields: Record<string, string>, options?: { scroll?: boolean; offset?: number; limit?: number; frame?: string; tab?: string }): Promise<Array<Record<string, string | null>>>;
    /** Clicks an element with the mouse, and says what followed. It waits briefly for the element to be ready, and clicks nothing if something covers it. */
    click(selector?: string, options?: { ref?: string; frame?: string; button?: "left" | "right"; double?: boolean; modifiers?: Array<"Alt" | "Control" | "Meta" | "Shift">; tab?: string; thenSnapshot?: boolean; thenFind?: string }): Promise<BrowserNavigateResult>;
    /** Types text into a field or an editor, in place of what it holds, and checks that the text arrived. With no ref or selector, it types where the focus is, at the caret. */
    typeText(selector: string, text: string, options?: { ref?: string; frame?: string; append?: boolean; submit?: boolean; tab?: string; thenSnapshot?: boolean; thenFind?: string }): Promise<BrowserNavigateResult>;
    /** Chooses in a `select` element, and checks that the page kept the choice. For any other kind of list, use click. */
    selectOption(selector?: string, value?: string, options?: { ref?: string; frame?: string; values?: Array<string>; tab?: string }): Promise<BrowserGoBackResult>;
    /** Checks or unchecks a checkbox, a radio button or a switch. It clicks only if that is needed. */
    setChecked(selector?: string, checked?: boolean, options?: { ref?: string; frame?: string; tab?: string }): Promise<BrowserGoBackResult>;
    /** Presses a key on the element that has the focus, or on the one that ref or selector names. */
    pressKey(key: string, options?: { ref?: string; selector?: string; frame?: string; tab?: string }): Promise<BrowserGoBackResult>;
    /** Runs JavaScript in the page and gives the result as JSON. A promise is awaited, and a function is called. Afterwards the page reaches no new unlisted host until it is left or reloaded. */
    evaluate(expression: string, options?: { tab?: string }): Promise<any>;
    /** Types a secret from the vault into a password or one-time-code field, on a host that it is bound to. For an authenticator's key, it types the present code. You never see the value. */
    fillSecret(selector: string, name: string, options?: { ref?: string; frame?: string; submit?: boolean; tab?: string; thenSnapshot?: boolean; thenFind?: string }): Promise<BrowserNavigateResult>;
    /** Scrolls the page, or the pane around an element, as to make more of a list load. Given only an element, it brings that into view. Reading and clicking need no scrolling. */
    scroll(direction?: "down" | "up" | "left" | "right" | "top" | "bottom", options?: { amount?: number; ref?: string; selector?: string; frame?: string; tab?: string }): Promise<BrowserGoBackResult>;
  };
  http: {
    /** Sends an HTTP request to an allowed domain, without the browser or its cookies, and gives the answer as text. */
    request(method: string, url: string, options?: { headers?: Record<string, string>; body?: any; contentType?: string; secretHeaders?: Array<{ headerName: string; secretName: string; valuePrefix?: string; username?: string }>; timeoutSeconds?: number }): Promise<HttpRequestResult>;
    /** Sends an HTTP request to an allowed domain, without the browser or its cookies, and gives the answer as text. */
    get(url: string, options?: { headers?: Record<string, string>; body?: any; contentType?: string; secretHeaders?: Array<{ headerName: string; secretName: string; valuePrefix?: string; username?: string }>; timeoutSeconds?: number }): Promise<HttpRequestResult>;
    /** Sends an HTTP request to an allowed domain, without the browser or its cookies, and gives the answer as text. */
    post(url: string, options?: { headers?: Record<string, string>; body?: any; contentType?: string; secretHeaders?: Array<{ headerName: string; secretName: string; valuePrefix?: string; username?: string }>; timeoutSeconds?: number }): Promise<HttpRequestResult>;
    /** Sends an HTTP request to an allowed domain, without the browser or its cookies, and gives the answer as text. */
    httpRequest(options: { url: string; method?: string; headers?: Record<string, string>; body?: any; contentType?: string; secretHeaders?: Array<{ headerName: string; secretName: string; valuePrefix?: string; username?: string }>; timeoutSeconds?: number }): Promise<HttpRequestResult>;
  };
  nav: {
    /** Opens a URL and waits for the page. Only allowed domains open: see domain_list. */
    navigateToUrl(url: string, options?: { tab?: string; thenSnapshot?: boolean; thenFind?: string }): Promise<BrowserNavigateResult>;
    /** Goes back one page in the tab's history. */
    back(options?: { tab?: string }): Promise<BrowserGoBackResult>;
    /** Goes forward one page in the tab's history. */
    forward(options?: { tab?: string }): Promise<BrowserGoBackResult>;
    /** Loads the tab's address again. A form is never sent a second time. */
    reload(options?: { tab?: string }): Promise<BrowserGoBackResult>;
    /** Gives a tab's address, title, HTTP status, size and scroll position. */
    info(options?: { tab?: string }): Promise<BrowserPageInfoResult>;
    /** Signs in to a page that answered HTTP 401, by Basic or Digest authentication, and loads it again. The password is a secret from the vault that is bound to that host. */
    httpLogin(username: string, name: string, options?: { tab?: string }): Promise<BrowserGoBackResult>;
    /** Fetches a page and reads its HTML, with no tab, cookies, style sheets or JavaScript. It is much faster than navigate, and many calls can run at once. Only allowed domains open. */
    fetchPage(url: string, options?: { read?: "markdown" | "text" | "links" | "table" | "extract"; selector?: string; fields?: Record<string, string>; index?: number; linksIn?: string; delayMs?: number; offset?: number; limit?: number }): Promise<BrowserFetchPageResult>;
  };
  powershell: {
    /** Runs a PowerShell 7 script in a fresh runspace. Unless the operator has chosen the host, it runs in a sandbox with no network, whose current folder holds uploads/ (read-only), work/ and outputs/. */
    runPowershell(options: { script: string; parameters?: Record<string, any>; workingDirectory?: string; timeoutSeconds?: number }): Promise<PowershellRunPowershellResult>;
  };
  queue: {
    /** Adds an item to a queue. Queues last, and the project's agents share them. */
    enqueue(queue: string, data: any, options?: { priority?: number; maxRetries?: number; dedupeKey?: string; group?: string }): number | null;
    /** Adds several items, all or none. */
    enqueueMany(queue: string, items: Array<{ data: any; priority?: number; maxRetries?: number; dedupeKey?: string; group?: string }>): { added: number; duplicates: number };
    /** Takes the next item, or gives null. It is yours alone until you commit or abort it, or its lease runs out. */
    dequeue(queue: string, options?: { leaseSeconds?: number }): QueueDequeueResult;
    /** Waits for an item and takes it, as queue_dequeue does. It gives null if none comes. */
    waitForItem(queue: string, options?: { leaseSeconds?: number; timeout?: number }): Promise<QueueDequeueResult>;
    /** Finishes an item that you hold, and removes it. */
    commit(id: number, options?: { attempt?: number }): boolean;
    /** Gives up an item that you hold. It is ready again at once, or a dead letter if it has no retry left. */
    abort(id: number, error?: string, options?: { attempt?: number }): boolean;
    /** Gives the next item without taking it, or null. */
    peek(queue: string): QueueDequeueResult;
    /** Counts a queue's ready items, and apart from them the leased and the dead. */
    count(queue: string): number;
    /** Counts a queue's ready items, and apart from them the leased and the dead. */
    counts(queue: string): { count: number; leased: number; dead: number };
    /** Lists a queue's ready items, in the order in which they would be taken. */
    list(queue: string, options?: { offset?: number; limit?: number }): QueueListResult;
    /** Lists the queues, each with its number of ready items. */
    queues(): Array<string>;
    /** Deletes a queue's items, dead letters and dedupe keys. */
    clear(queue: string): number;
    /** Lists the items that have failed too often, each with its last error. */
    deadLetter(queue: string, options?: { offset?: number; limit?: number }): QueueDeadLetterResult;
    /** Puts a dead letter back in its queue, with all its retries. */
    retry(id: number): boolean;
  };
  results: {
    /** Reads part of a result that was too long to show whole, or searches it. */
    readToolResult(options: { id: string; offset?: number; limit?: number; search?: string }): Promise<{ text: string; totalChars: number; nextOffset: number | null }>;
  };
  script: {
    /** Runs JavaScript that drives the browser, the store, queues and HTTP through g.*: see script_api. It is approved once, and only what it returns and logs comes back. To run code in a page, use evaluate. */
    execute(script: string, options?: { args?: Record<string, any>; timeoutSeconds?: number; background?: boolean; sites?: Array<string> }): Promise<{ result: any; logs: Array<string>; taskId?: string | null }>;
    /** Lists the operator's saved scripts, for script_run and workers_start. */
    list(): Array<{ name: string; description: string }>;
    /** Runs one of the operator's saved scripts. */
    run(name: string, options?: { args?: Record<string, any>; timeoutSeconds?: number; background?: boolean; sites?: Array<string> }): Promise<{ result: any; logs: Array<string>; taskId?: string | null }>;
    /** Runs JavaScript that drives the browser, the store, queues and HTTP through g.*: see script_api. It is approved once, and only what it returns and logs comes back. To run code in a page, use evaluate. */
    executeScript(options: { script: string; args?: Record<string, any>; timeoutSeconds?: number; background?: boolean; sites?: Array<string> }): Promise<{ result: any; logs: Array<string>; taskId?: string | null }>;
    /** Lists the operator's saved scripts, for script_run and workers_start. */
    scriptList(): Promise<{ scripts: Array<{ name: string; description: string }> }>;
    /** Runs one of the operator's saved scripts. */
    scriptRun(options: { name: string; args?: Record<string, any>; timeoutSeconds?: number; background?: boolean; sites?: Array<string> }): Promise<{ result: any; logs: Array<string>; taskId?: string | null }>;
    /** Describes the g.* functions that scripts call. Read it before you write a script. */
    scriptApi(options?: { group?: string }): Promise<{ text: string }>;
    /** Lists this conversation's background scripts. */
    taskList(): Promise<ScriptTaskListResult>;
    /** Gives a background script's status, progress and log, and its result once it has ended. */
    taskGet(options: { id: string; waitSeconds?: number }): Promise<ScriptTaskGetResult>;
    /** Stops a background script. What it has done stays done. */
    taskCancel(options: { id: string }): Promise<ScriptTaskCancelResult>;
    /** Sets workers to drain queues, each with a tab of its own. An item is committed when its script ends, and aborted if that throws. They go on until they are stopped, across restarts. */
    workersStart(options: { workers: Array<{ queue: string; script: string; concurrency?: number; throttle?: number; timeoutSeconds?: number; args?: Record<string, any> }>; sites?: Array<string> }): Promise<ScriptWorkersStartResult>;
    /** Stops workers at once. The items that they have in hand go back to the queue. */
    workersStop(options?: { queue?: string }): Promise<{ stopped: Array<string> }>;
    /** Lets workers finish the items that they have in hand, and take no more. */
    workersPause(options?: { queue?: string }): Promise<ScriptWorkersStartResult>;
    /** Lets paused workers go on. */
    workersResume(options?: { queue?: string }): Promise<ScriptWorkersStartResult>;
    /** Says how far the workers of each queue have come. */
    workersStatus(options?: { queue?: string }): Promise<ScriptWorkersStartResult>;
  };
  search: {
    /** Adds a document for search_query to find, in place of any with that id. */
    index(options: { id: string; title: string; text: string; uri?: string; scope?: string }): { done: string };
    /** Finds the documents that hold all of some words, best first, whatever their case and accents. */
    query(query: string, options?: { scope?: string; offset?: number; limit?: number }): Promise<DataSearchQueryResult>;
    /** Finds the documents that hold all of some words, best first, whatever their case and accents. */
    search(query: string, options?: { scope?: string; offset?: number; limit?: number }): Promise<DataSearchQueryResult>;
    /** Gives one indexed document, or null. */
    get(id: string): { id: string; title: string; uri: string | null; scope: string | null; text: string } | null;
    /** Removes a document from the index. */
    delete(id: string): boolean;
    /** Counts the indexed documents, in all and by scope. */
    stats(): { documents: number; scopes: Record<string, number> };
  };
  secrets: {
    /** Lists the secrets' names and the hosts that each may go to, for fill_secret and http_request. No value is shown. */
    listSecrets(): Array<{ name: string; hosts: Array<string>; owner: string }>;
    /** Keeps a secret in the vault. It can be used by its name from then on, and never read back. */
    setSecret(name: string, value: string, options?: { hosts?: Array<string> }): { done: string };
    /** Deletes a secret that you have set. */
    deleteSecret(name: string): boolean;
    /** Gives a secret's value to a script that the operator started. It throws in any other. */
    getSecret(name: string): string;
    /** Lists the secrets' names and the hosts that each may go to, for fill_secret and http_request. No value is shown. */
    secretList(): Promise<{ secrets: Array<{ name: string; hosts: Array<string>; owner: string }> }>;
    /** Keeps a secret in the vault. It can be used by its name from then on, and never read back. */
    secretSet(options: { name: string; value: string; hosts?: Array<string> }): Promise<{ done: string }>;
    /** Deletes a secret that you have set. */
    secretDelete(options: { name: string }): Promise<{ deleted: boolean }>;
  };
  store: {
    /** Stores JSON under a key, in place of what is there. Collections last, and the project's agents share them. */
    put(collection: string, key: string, data: any): { stored: number };
    /** Stores several records, all or none. */
    putMany(collection: string, records: Array<{ key: string; data: any }>): { stored: number };
    /** Gives one record, or null. */
    get(collection: string, key: string): { key: string; data: any; createdAt: string; updatedAt: string } | null;
    /** Lists a collection's records. */
    list(collection: string, options?: { sort?: string; order?: "asc" | "desc"; offset?: number; limit?: number }): Array<{ key: string; data: any; createdAt: string; updatedAt: string }>;
    /** Finds the records whose key or values hold all of some words, whatever their case and accents. */
    search(collection: string, query: string, options?: { offset?: number; limit?: number }): Array<{ key: string; data: any; createdAt: string; updatedAt: string }>;
    /** Deletes one record. */
    delete(collection: string, key: string): boolean;
    /** Counts a collection's records. */
    count(collection: string): number;
    /** Deletes all of a collection's records. */
    clear(collection: string): number;
    /** Lists the collections, each with its number of records. */
    collections(): Array<string>;
    /** Writes a collection to a CSV, .xlsx, JSON or JSON Lines file in the workspace, oldest first. */
    export(collection: string, path: string, options?: { format?: "csv" | "json" | "jsonl" | "xlsx"; delimiter?: string; query?: string }): { exported: number; path: string; bytes: number };
    /** Reads a CSV, .xlsx, JSON or JSON Lines file of the workspace into a collection, all or nothing. CSV cells stay text. */
    import(collection: string, path: string, options?: { format?: "csv" | "json" | "jsonl" | "xlsx"; delimiter?: string; keyField?: string; headerLine?: number; sheet?: string; quotes?: "doubled" | "backslash" | "none"; encoding?: string }): DataStoreImportResult;
  };
  tabs: {
    /** Lists this conversation's tabs. */
    list(): Promise<Array<{ id: string; url: string; title: string | null; current: boolean }>>;
    /** Opens a new tab, which becomes the current one. */
    open(url?: string, options?: { background?: boolean }): Promise<BrowserGoBackResult>;
    /** Makes a tab the current one, which page tools use when they are given no tab. */
    select(tab: string): Promise<BrowserGoBackResult>;
    /** Closes a tab, and lists those that remain. */
    close(tab?: string): Promise<{ tabs: Array<{ id: string; url: string; title: string | null; current: boolean }> }>;
  };
  tasks: {
    /** Lists this conversation's background scripts. */
    list(): TasksListResult;
    /** Gives a background script's status, progress and log, and its result once it has ended. */
    get(id: string, options?: { waitSeconds?: number }): Promise<ScriptTaskGetResult>;
    /** Stops a background script. What it has done stays done. */
    cancel(id: string): ScriptTaskCancelResult;
  };
  workers: {
    /** Sets workers to drain queues, each with a tab of its own. An item is committed when its script ends, and aborted if that throws. They go on until they are stopped, across restarts. */
    start(options: { workers: Array<{ queue: string; script: string; concurrency?: number; throttle?: number; timeoutSeconds?: number; args?: Record<string, any> }>; sites?: Array<string> }): WorkersStartResult;
    /** Stops workers at once. The items that they have in hand go back to the queue. */
    stop(queue?: string): Array<string>;
    /** Lets workers finish the items that they have in hand, and take no more. */
    pause(queue?: string): WorkersStartResult;
    /** Lets paused workers go on. */
    resume(queue?: string): WorkersStartResult;
    /** Says how far the workers of each queue have come. */
    status(queue?: string): WorkersStartResult;
  };
  workspace: {
    /** Lists this conversation's files. uploads/ holds what you were given, work/ is for you, and outputs/ is for the user. */
    list(path?: string): Array<{ path: string; name: string; bytes: number | null }>;
    /** Gives the size of a file in the workspace, or null if there is nothing at that path. */
    getEntry(path: string): { path: string; name: string; bytes: number | null } | null;
    /** Reads a file in the workspace, a part at a time: text, a PDF, a Word document, an Excel workbook or a picture. */
    readFile(path: string, options?: { offset?: number; limit?: number; pages?: string; sheet?: string }): WorkspaceReadFileResult;
    /** Writes a text file in work/ or outputs/. */
    writeFile(path: string, content: string, options?: { overwrite?: boolean; createDirectories?: boolean }): { path: string; bytes: number };
    /** Lists this conversation's files. uploads/ holds what you were given, work/ is for you, and outputs/ is for the user. */
    listFiles(options?: { path?: string }): Promise<{ files: Array<{ path: string; name: string; bytes: number | null }> }>;
    /** Gives the size of a file in the workspace, or null if there is nothing at that path. */
    fileInfo(options: { path: string }): Promise<{ entry: { path: string; name: string; bytes: number | null } | null }>;
    /** Finds the lines that hold some text, in any letter case, in the workspace's text files. */
    searchFiles(options: { query: string; path?: string; regex?: boolean }): Promise<WorkspaceSearchFilesResult>;
    /** Replaces a piece of text in a file in work/ or outputs/. The rest of the file stays as it is. */
    editFile(options: { path: string; oldText: string; newText: string; all?: boolean }): Promise<{ path: string; bytes: number }>;
    /** Deletes a file, or an empty folder, in work/ or outputs/. */
    deleteFile(options: { path: string }): Promise<{ done: string }>;
    /** Runs Python 3 in a sandbox with no network. The current folder holds uploads/ (read-only), work/ and outputs/. Only files in the last two outlast the call. Print what you want to see. */
    runPython(options: { code: string; timeoutSeconds?: number }): Promise<WorkspaceRunPythonResult>;
    /** Runs a bash command in a sandbox with no network. The current folder holds uploads/ (read-only), work/ and outputs/. Only files in the last two outlast the call. */
    runCommand(options: { command: string; timeoutSeconds?: number }): Promise<WorkspaceRunPythonResult>;
  };
};

type BrowserNavigateResult = { done: string | null; tab: string; url: string; title: string | null; status: number | null; state: "loaded" | "loading" | "failed" | "crashed" | "closed"; error: string | null; dialog: { kind: string; message: string } | null; events: Array<{ kind: "navigated"; url: string } | { kind: "blocked"; url: string; reason: string } | { kind: "part_blocked"; reason: string } | { kind: "tab_opened"; tab: string; url: string } | { kind: "popup_refused"; limit: number } | { kind: "download"; id: string; url: string; state: "running" | "saved" | "failed"; path: string; bytes: number; error: string | null } | { kind: "send"; request: string; outcome: "held" | "sent" | "denied" | "dropped"; reason: string | null; approval: { id: string; tool: string; link: string | null } | null } | { kind: "file_chooser_opened" } | { kind: "login_required"; realm: string } | { kind: "dialog_in_tab"; tab: string } | { kind: "script_error"; message: string } | { kind: "loading_stopped" } | { kind: "script_stopped" } | { kind: "out_of_memory"; limitMib: number } | { kind: "browser_closed"; reason: string }>; appeared?: Array<string>; read?: string };

type BrowserGoBackResult = { done: string | null; tab: string; url: string; title: string | null; status: number | null; state: "loaded" | "loading" | "failed" | "crashed" | "closed"; error: string | null; dialog: { kind: string; message: string } | null; events: Array<{ kind: "navigated"; url: string } | { kind: "blocked"; url: string; reason: string } | { kind: "part_blocked"; reason: string } | { kind: "tab_opened"; tab: string; url: string } | { kind: "popup_refused"; limit: number } | { kind: "download"; id: string; url: string; state: "running" | "saved" | "failed"; path: string; bytes: number; error: string | null } | { kind: "send"; request: string; outcome: "held" | "sent" | "denied" | "dropped"; reason: string | null; approval: { id: string; tool: string; link: string | null } | null } | { kind: "file_chooser_opened" } | { kind: "login_required"; realm: string } | { kind: "dialog_in_tab"; tab: string } | { kind: "script_error"; message: string } | { kind: "loading_stopped" } | { kind: "script_stopped" } | { kind: "out_of_memory"; limitMib: number } | { kind: "browser_closed"; reason: string }>; appeared?: Array<string> };

type BrowserPageInfoResult = { done: string | null; tab: string; url: string; title: string | null; status: number | null; state: "loaded" | "loading" | "failed" | "crashed" | "closed"; error: string | null; dialog: { kind: string; message: string } | null; events: Array<{ kind: "navigated"; url: string } | { kind: "blocked"; url: string; reason: string } | { kind: "part_blocked"; reason: string } | { kind: "tab_opened"; tab: string; url: string } | { kind: "popup_refused"; limit: number } | { kind: "download"; id: string; url: string; state: "running" | "saved" | "failed"; path: string; bytes: number; error: string | null } | { kind: "send"; request: string; outcome: "held" | "sent" | "denied" | "dropped"; reason: string | null; approval: { id: string; tool: string; link: string | null } | null } | { kind: "file_chooser_opened" } | { kind: "login_required"; realm: string } | { kind: "dialog_in_tab"; tab: string } | { kind: "script_error"; message: string } | { kind: "loading_stopped" } | { kind: "script_stopped" } | { kind: "out_of_memory"; limitMib: number } | { kind: "browser_closed"; reason: string }>; appeared?: Array<string>; view: { width: number; height: number; pageWidth: number; pageHeight: number; scrollX: number; scrollY: number } | null };

type BrowserSnapshotResult = { done: string | null; tab: string; url: string; title: string | null; status: number | null; state: "loaded" | "loading" | "failed" | "crashed" | "closed"; error: string | null; dialog: { kind: string; message: string } | null; events: Array<{ kind: "navigated"; url: string } | { kind: "blocked"; url: string; reason: string } | { kind: "part_blocked"; reason: string } | { kind: "tab_opened"; tab: string; url: string } | { kind: "popup_refused"; limit: number } | { kind: "download"; id: string; url: string; state: "running" | "saved" | "failed"; path: string; bytes: number; error: string | null } | { kind: "send"; request: string; outcome: "held" | "sent" | "denied" | "dropped"; reason: string | null; approval: { id: string; tool: string; link: string | null } | null } | { kind: "file_chooser_opened" } | { kind: "login_required"; realm: string } | { kind: "dialog_in_tab"; tab: string } | { kind: "script_error"; message: string } | { kind: "loading_stopped" } | { kind: "script_stopped" } | { kind: "out_of_memory"; limitMib: number } | { kind: "browser_closed"; reason: string }>; appeared?: Array<string>; outline: string; cursor: string | null };

type BrowserFindResult = { total: number; offset: number; items: Array<string>; dropped?: number | null; partial?: string | null };

type BrowserGetElementsResult = { total: number; offset: number; items: Array<{ ref: string; tag: string; text: string; visible: boolean; attributes: Record<string, string | null> }>; dropped?: number | null; partial?: string | null };

type BrowserGetLinksResult = { total: number; offset: number; items: Array<{ ref: string; text: string; url: string; visible: boolean }>; dropped?: number | null; partial?: string | null };

type BrowserGetTableResult = { tables: number; index: number; headers: Array<string>; total: number; offset: number; rows: Array<Array<string>>; partial?: string | null };

type BrowserGetFormsResult = { total: number; offset: number; forms: Array<{ method: string | null; action: string | null; fields: Array<{ ref: string; description: string; name: string | null; state: string }> }> };

type BrowserGetMetadataResult = { url: string; title: string; language: string | null; meta: Record<string, string>; links: Record<string, string>; jsonLd: Array<any> };

type BrowserExtractResult = { total: number; offset: number; items: Array<Record<string, string | null>>; dropped?: number | null; partial?: string | null };

type BrowserEvaluateResult = { value?: any; page?: { done: string | null; tab: string; url: string; title: string | null; status: number | null; state: "loaded" | "loading" | "failed" | "crashed" | "closed"; error: string | null; dialog: { kind: string; message: string } | null; events: Array<{ kind: "navigated"; url: string } | { kind: "blocked"; url: string; reason: string } | { kind: "part_blocked"; reason: string } | { kind: "tab_opened"; tab: string; url: string } | { kind: "popup_refused"; limit: number } | { kind: "download"; id: string; url: string; state: "running" | "saved" | "failed"; path: string; bytes: number; error: string | null } | { kind: "send"; request: string; outcome: "held" | "sent" | "denied" | "dropped"; reason: string | null; approval: { id: string; tool: string; link: string | null } | null } | { kind: "file_chooser_opened" } | { kind: "login_required"; realm: string } | { kind: "dialog_in_tab"; tab: string } | { kind: "script_error"; message: string } | { kind: "loading_stopped" } | { kind: "script_stopped" } | { kind: "out_of_memory"; limitMib: number } | { kind: "browser_closed"; reason: string }>; appeared?: Array<string> } | null };

type BrowserNetworkListResult = { total: number; offset: number; items: Array<{ id: string; tab: string; method: string; url: string; kind: string; status: number | null; error: string | null; bytes: number; durationMs: number | null }>; dropped?: number | null; partial?: string | null };

type BrowserNetworkGetResult = { id: string; tab: string; method: string; url: string; kind: string; status: number | null; error: string | null; bytes: number; durationMs: number | null; requestHeaders: Record<string, string>; requestBody: string | null; responseHeaders: Record<string, string>; responseBody: string | null; remark: string | null; frames?: Array<{ direction: "sent" | "received"; text: string }> | null };

type BrowserConsoleListResult = { total: number; offset: number; items: Array<{ tab: string; level: "debug" | "info" | "warning" | "error"; text: string; source: string | null }>; dropped?: number | null; partial?: string | null };

type BrowserDownloadListResult = { total: number; offset: number; items: Array<{ id: string; url: string; state: "running" | "saved" | "failed"; path: string; bytes: number; error: string | null }>; dropped?: number | null; partial?: string | null };

type BrowserDownloadWaitResult = { id: string; url: string; state: "running" | "saved" | "failed"; path: string; bytes: number; error: string | null };

type BrowserCookieListResult = { cookies: Array<{ name: string; value: string; domain: string; path: string; expires: number | null; httpOnly: boolean; secure: boolean; sameSite: string | null }> };

type BrowserHistoryListResult = { total: number; offset: number; items: Array<{ time: string; tab: string; url: string; title: string }>; dropped?: number | null; partial?: string | null };

type BrowserFetchPageResult = { url: string; title: string; text?: string | null; items?: Array<Record<string, string | null>> | null; headers?: Array<string> | null; rows?: Array<Array<string>> | null; links?: Array<{ text: string; url: string }> | null; total?: number | null; mayNeedJavascript: boolean };

type DataStoreListResult = { items: Array<{ key: string; data: any; createdAt: string; updatedAt: string }>; total?: number | null; nextOffset: number | null };

type DataStoreImportResult = { imported: number; replaced: number; keyField: string | null; csv?: { delimiter: string | null; headerLine: number; columns: Array<string>; passedOver: Array<number>; shortLines?: Array<number> } | null; sheet?: { name: string; headerLine: number; columns: Array<string>; passedOver: Array<number>; shortLines?: Array<number>; notes: Array<string> } | null };

type DataQueueDequeueResult = { item: { id: number; data: any; priority: number; groupKey: string | null; attempts: number; maxRetries: number; enqueuedAt: string; lastAttemptAt: string | null; lastError: string | null } | null };

type DataQueueListResult = { items: Array<{ id: number; data: any; priority: number; groupKey: string | null; attempts: number; maxRetries: number; enqueuedAt: string; lastAttemptAt: string | null; lastError: string | null }>; total?: number | null; nextOffset: number | null };

type DataQueueDeadLettersResult = { items: Array<{ deadLetterId: number; id: number; data: any; priority: number; groupKey: string | null; attempts: number; maxRetries: number; enqueuedAt: string; lastAttemptAt: string | null; lastError: string | null }>; total?: number | null; nextOffset: number | null };

type DataSearchQueryResult = { items: Array<{ id: string; title: string; summary: string; uri: string | null; score: number }>; totalCount: number; elapsedMs: number };

type DataSearchGetResult = { document: { id: string; title: string; uri: string | null; scope: string | null; text: string } | null };

type DomGetElementsResult = Array<{ ref: string; tag: string; text: string; visible: boolean; attributes: Record<string, string | null> }>;

type HttpRequestResult = { status: number; statusText: string; ok: boolean; url: string; headers: Record<string, string>; body: string; binary: boolean };

type PowershellRunPowershellResult = { output: string; cut: boolean; errors: Array<string>; warnings: Array<string>; errorCount: number; warningCount: number; exitCode: number | null; limit: "time" | "processes" | "memory" | "disk" | "files" | null; saved: Array<string> };

type QueueDequeueResult = { id: number; data: any; priority: number; groupKey: string | null; attempts: number; maxRetries: number; enqueuedAt: string; lastAttemptAt: string | null; lastError: string | null } | null;

type QueueListResult = Array<{ id: number; data: any; priority: number; groupKey: string | null; attempts: number; maxRetries: number; enqueuedAt: string; lastAttemptAt: string | null; lastError: string | null }>;

type QueueDeadLetterResult = Array<{ deadLetterId: number; id: number; data: any; priority: number; groupKey: string | null; attempts: number; maxRetries: number; enqueuedAt: string; lastAttemptAt: string | null; lastError: string | null }>;

type ScriptTaskListResult = { tasks: Array<{ id: string; status: "running" | "waiting" | "completed" | "failed" | "cancelled"; progress: { done: number; total: number | null; message: string | null } | null; elapsedMs: number; waitingFor: Array<{ id: string; tool: string; link: string | null }> }> };

type ScriptTaskGetResult = { id: string; status: "running" | "waiting" | "completed" | "failed" | "cancelled"; progress: { done: number; total: number | null; message: string | null } | null; elapsedMs: number; waitingFor: Array<{ id: string; tool: string; link: string | null }>; result: any; error: string | null; logs: Array<string> };

type ScriptTaskCancelResult = { id: string; status: "running" | "waiting" | "completed" | "failed" | "cancelled"; progress: { done: number; total: number | null; message: string | null } | null; elapsedMs: number; waitingFor: Array<{ id: string; tool: string; link: string | null }> };

type ScriptWorkersStartResult = { workers: Array<{ queue: string; script: string; concurrency: number; activeWorkers: number; processed: number; failed: number; remaining: number; dead: number; paused: boolean; pausedBy: string | null; lastError: string | null; waitingFor: Array<{ id: string; tool: string; link: string | null }> }> };

type TasksListResult = Array<{ id: string; status: "running" | "waiting" | "completed" | "failed" | "cancelled"; progress: { done: number; total: number | null; message: string | null } | null; elapsedMs: number; waitingFor: Array<{ id: string; tool: string; link: string | null }> }>;

type WorkersStartResult = Array<{ queue: string; script: string; concurrency: number; activeWorkers: number; processed: number; failed: number; remaining: number; dead: number; paused: boolean; pausedBy: string | null; lastError: string | null; waitingFor: Array<{ id: string; tool: string; link: string | null }> }>;

type WorkspaceReadFileResult = { path: string; content: string; totalChars: number; nextOffset: number | null; lossy: boolean; notes: Array<string> };

type WorkspaceSearchFilesResult = { matches: Array<{ path: string; line: number; text: string }>; more: boolean; skipped: Array<string> };

type WorkspaceRunPythonResult = { stdout: string; stderr: string; exitCode: number | null; limit: "time" | "processes" | "memory" | "disk" | "files" | null; cut: boolean; saved: Array<string> };
