# Runs the scripts that Guichet sends on one pipe, each in a fresh runspace, and answers on another.
# It says "ready" before each. Once a script has changed the process in a way that cannot be undone, it ends instead.

using namespace System.Collections.Generic
using namespace System.IO
using namespace System.Management.Automation
using namespace System.Management.Automation.Runspaces
using namespace System.Text.Json

param([string] $ScratchFolder, [string] $RequestsPath, [string] $ResponsesPath)

$ErrorActionPreference = 'Stop'
$PSStyle.OutputRendering = 'PlainText'

Import-Module Microsoft.PowerShell.Utility

$ScriptFile = [Path]::Combine($ScratchFolder, 'script.ps1')
$GuardScript = [File]::ReadAllText([Path]::Combine($PSScriptRoot, 'guard.ps1'))
$OutString = [CmdletInfo]::new('Out-String', (Get-Command Out-String).ImplementingType)
$Accelerators = [psobject].Assembly.GetType('System.Management.Automation.TypeAccelerators')
# A change to the process that cannot be found by comparing afterwards is recognised by its name in the script.
$IrreversibleChange = [regex]::new('PSStyle|AppDomain|AppContext|\[(System\.)?Console\]::Set|::\w+\s*[-+]?=[^=]', 'IgnoreCase')

$TableEnd = @([pscustomobject] @{ A = 1 } | Format-Table)[-2, -1]
$JsonOptions = [JsonSerializerOptions] @{ MaxDepth = 256 }
$InitialState = [initialsessionstate]::CreateDefault()
$InitialState.ThreadOptions = 'ReuseThread'
# There is no host to show what these two commands are given, so it would be lost.
$outHost = '($input | Out-String -Width 120).TrimEnd() | Write-Host'
foreach ($name in 'Out-Host', 'Out-Default') {
    $InitialState.Commands.Add([SessionStateFunctionEntry]::new($name, $outHost))
}

function Open-Pipe([string] $Path, [FileAccess] $Access) {
    [FileStream]::new($Path, [FileMode]::Open, $Access, [FileShare]::ReadWrite, 0)
    if ($IsWindows) { return }
    # The pipe was opened anew. Its inherited handle is closed, so that it passes to no program that a script starts.
    [Microsoft.Win32.SafeHandles.SafeFileHandle]::new([int] [Path]::GetFileName($Path), $true).Dispose()
}

# ConvertFrom-Json would turn a text that looks like a date into one.
function ConvertFrom-Element([JsonElement] $Element) {
    switch ($Element.ValueKind) {
        Object {
            $table = @{}
            foreach ($field in $Element.EnumerateObject()) { $table[$field.Name] = ConvertFrom-Element $field.Value }
            return $table
        }
        Array {
            $items = [List[object]]::new()
            foreach ($item in $Element.EnumerateArray()) { $items.Add((ConvertFrom-Element $item)) }
            return , $items.ToArray()
        }
        Number {
            $integer = 0L
            if ($Element.TryGetInt64([ref] $integer)) { return $integer }
            return $Element.GetDouble()
        }
        String { return $Element.GetString() }
        Null { return $null }
        default { return $Element.GetBoolean() }
    }
}

# A call of a function costs more than all of this, so only what has entries is converted.
function Read-Request([string] $Line) {
    $fields = [JsonSerializer]::Deserialize($Line, [Dictionary[string, JsonElement]], $JsonOptions)
    $request = @{ parameters = @{}; restricted = @() }
    foreach ($name in 'script', 'folder') { $request[$name] = $fields[$name].GetString() }
    foreach ($name in 'timeout_ms', 'max_chars') { $request[$name] = $fields[$name].GetInt64() }
    foreach ($name in 'validates', 'blocks_dangerous') { $request[$name] = $fields[$name].GetBoolean() }
    foreach ($name in 'parameters', 'restricted') {
        if ($fields[$name].GetRawText().Length -gt 2) { $request[$name] = ConvertFrom-Element $fields[$name] }
    }
    $request
}

function New-Runspace {
    $runspace = [runspacefactory]::CreateRunspace($InitialState)
    $runspace.Open()
    $runspace
}

function Invoke-InRunspace([runspace] $Runspace, [string] $Text, [object[]] $Arguments) {
    $shell = [powershell]::Create($Runspace).AddScript($Text, $true)
    foreach ($argument in $Arguments) { $null = $shell.AddArgument($argument) }
    try { $shell.Invoke() } finally { $shell.Dispose() }
}

# Makes a list that keeps a stream's first messages, and counts them all.
function New-MessageList([int] $MaxChars) {
    @{ Texts = [List[string]]::new(); Total = 0L; Room = $MaxChars }
}

function Add-Messages([hashtable] $Messages, [object[]] $Records) {
    $Messages.Total += $Records.Length
    foreach ($record in $Records) {
        if ($Messages.Room -le 0) { return }
        $text = [string] $record
        $invocation = if ($record -is [ErrorRecord] -and $record.FullyQualifiedErrorId -notlike 'NativeCommandError*') {
            $record.InvocationInfo
        }
        if ($invocation -and $invocation.ScriptName -eq $ScriptFile) { $text = "Line $($invocation.ScriptLineNumber): $text" }
        if ($record -is [ErrorRecord] -and $record.Exception -is [ParseException]) {
            $text = $record.Exception.Errors.ForEach({ "Line $($_.Extent.StartLineNumber): $($_.Message)" }) -join "`n"
        }
        if ($text.Length -gt $Messages.Room) { $text = $text.Substring(0, $Messages.Room) + '…' }
        $Messages.Texts.Add($text)
        $Messages.Room -= $text.Length + 4
    }
}

# Takes what the script has written. Each object makes a character at least, which bounds how many are kept.
function Receive-Streams([powershell] $Shell, [object] $Written, [hashtable] $Run) {
    foreach ($item in $Written.ReadAll()) {
        if ($null -eq $item) { continue }
        if ($Run.Room -lt 0) {
            $Run.IsCut = $true
            break
        }
        if ($item -is [InformationRecord]) {
            $continuesLine = $Run.IsMidLine
            $Run.IsMidLine = $item.MessageData.NoNewLine
            $item = "$item"
            if ($continuesLine) {
                $last = $Run.Objects.Count - 1
                $Run.Objects[$last] = "$($Run.Objects[$last])$item"
                $Run.Room -= $item.Length
                continue
            }
        }
        else { $Run.IsMidLine = $false }
        $Run.Objects.Add($item)
        $Run.IsPlain = $Run.IsPlain -and ($item -is [string] -or $item -is [int] -or $item -is [bool])
        $Run.Room -= if ($item -is [string]) { $item.Length + 1 } else { 1 }
    }
    $streams = $Shell.Streams
    if ($streams.Error.Count) { Add-Messages $Run.Errors $streams.Error.ReadAll() }
    if ($streams.Warning.Count) { Add-Messages $Run.Warnings $streams.Warning.ReadAll() }
    foreach ($unread in $streams.Verbose, $streams.Debug, $streams.Progress) { if ($unread.Count) { $unread.Clear() } }
}

# Formats no more of the objects than it takes to pass the limit.
function Format-Objects([runspace] $Runspace, [hashtable] $Run, [int] $MaxChars) {
    $text = ''
    $count = 0
    # A runspace takes a while to load its formats, and plain values need none.
    if ($Run.IsPlain) {
        $text = $Run.Objects -join "`n"
        $count = $Run.Objects.Count
    }
    while ($count -lt $Run.Objects.Count -and $text.Length -le $MaxChars) {
        $count = [math]::Min([math]::Max(256, 4 * $count), $Run.Objects.Count)
        $shell = [powershell]::Create($Runspace).AddCommand($OutString).AddParameter('Width', 120)
        $part = $Run.Objects.GetRange(0, $count)
        # A table that lacks its end is laid out at the full width.
        if ($part[-1].GetType().Name -eq 'FormatEntryData') { $TableEnd.ForEach({ $part.Add($_) }) }
        try { $text = [string] $shell.Invoke($part)[0] }
        catch {
            Add-Messages $Run.Errors "The output could not be formatted: $($_.Exception.GetBaseException().Message)"
            break
        }
        finally { $shell.Dispose() }
    }
    $text = $text.TrimStart("`r", "`n").TrimEnd()
    $Run.IsCut = $Run.IsCut -or $text.Length -gt $MaxChars -or $count -lt $Run.Objects.Count
    $text.Substring(0, [math]::Min($text.Length, $MaxChars))
}

# Enters the working directory and runs the guard. Returns why the script may not run, if it may not.
function Get-Refusal([runspace] $Runspace, [hashtable] $Request) {
    if ($Request.folder) {
        if (-not [Directory]::Exists($Request.folder)) { return 'Its working directory does not exist.' }
        [Environment]::CurrentDirectory = $Request.folder
        $null = Invoke-InRunspace $Runspace 'Set-Location -LiteralPath $args[0]' $Request.folder
    }
    if ($Request.validates -or $Request.blocks_dangerous) { Invoke-InRunspace $Runspace $GuardScript $Request }
}

function Invoke-Script([runspace] $Runspace, [hashtable] $Request, [hashtable] $Run) {
    # Only a script in a file gives the code of its `exit`.
    [File]::WriteAllText($ScriptFile, $Request.script)
    $shell = [powershell]::Create($Runspace).AddScript('$PSGiven = $args[1]; & $args[0] @PSGiven; $PSSucceeded = $?')
    $null = $shell.AddArgument($ScriptFile).AddArgument($Request.parameters)
    $shell.Commands.Commands[0].MergeMyResults([PipelineResultTypes]::Information, [PipelineResultTypes]::Output)
    $written = [PSDataCollection[psobject]]::new()
    $noInput = [PSDataCollection[psobject]]::new()
    $noInput.Complete()
    $clock = [Diagnostics.Stopwatch]::StartNew()
    $running = $shell.BeginInvoke($noInput, $written)
    do {
        $isDone = $running.AsyncWaitHandle.WaitOne(10)
        Receive-Streams $shell $written $Run
    } until ($isDone -or $clock.ElapsedMilliseconds -ge $Request.timeout_ms -or $NextLine.IsCompleted)
    [File]::Delete($ScriptFile)
    $Run.HasTimedOut = -not $isDone
    if (-not $isDone) { return }

    # What ended the script matters more than the errors before it.
    $Run.Errors.Room = [math]::Max($Run.Errors.Room, 1000)
    $reason = $shell.InvocationStateInfo.Reason
    $Run.ExitCode = $Runspace.SessionStateProxy.GetVariable('LASTEXITCODE') -as [Nullable[int]]
    if ($reason) {
        $hasRecord = $reason -is [IContainsErrorRecord] -and $reason.ErrorRecord
        Add-Messages $Run.Errors $(if ($hasRecord) { $reason.ErrorRecord } else { $reason.Message })
    }
    elseif ($Run.ExitCode -and -not $Runspace.SessionStateProxy.GetVariable('PSSucceeded')) {
        Add-Messages $Run.Errors "The script ended with exit code $($Run.ExitCode)."
    }
    $shell.Dispose()
}

function Get-Response([runspace] $Runspace, [hashtable] $Request) {
    $maxChars = [int] $Request.max_chars
    $run = @{ Objects = [List[psobject]]::new(); IsPlain = $true; Room = $maxChars }
    $run.Errors = New-MessageList $maxChars
    $run.Warnings = New-MessageList $maxChars
    $refusal = Get-Refusal $Runspace $Request
    if ($refusal) { Add-Messages $run.Errors "The script did not run. $refusal" }
    else { Invoke-Script $Runspace $Request $run }
    # A script that has timed out still has its runspace.
    $output = Format-Objects $(if ($run.HasTimedOut) { New-Runspace } else { $Runspace }) $run $maxChars
    $response = [Dictionary[string, object]]::new()
    $response.output = [string] $output
    $response.cut = [bool] $run.IsCut
    $response.timed_out = [bool] $run.HasTimedOut
    $response.errors = $run.Errors.Texts
    $response.error_count = $run.Errors.Total
    $response.warnings = $run.Warnings.Texts
    $response.warning_count = $run.Warnings.Total
    $response.exit_code = $run.ExitCode
    [JsonSerializer]::Serialize($response, $response.GetType(), [JsonSerializerOptions]::Default)
}

function Restore-Process([Collections.IDictionary] $Variables, [string] $Folder) {
    [Environment]::CurrentDirectory = $Folder
    $now = [Environment]::GetEnvironmentVariables()
    $before = $Variables.get_Keys() + $Variables.get_Values() -join "`0"
    if ($before.Equals($now.get_Keys() + $now.get_Values() -join "`0")) { return }
    foreach ($name in $now.get_Keys()) {
        if (-not $Variables.Contains($name)) { [Environment]::SetEnvironmentVariable($name, [NullString]::Value) }
    }
    foreach ($entry in $Variables.GetEnumerator()) {
        if ($now[$entry.Key] -cne $entry.Value) { [Environment]::SetEnvironmentVariable($entry.Key, $entry.Value) }
    }
}

# Tests that no type has been added since the last test. PowerShell's own assemblies load as they are needed.
function Test-Assemblies([HashSet[Reflection.Assembly]] $Known) {
    $loaded = [AppDomain]::CurrentDomain.GetAssemblies()
    if ($loaded.Length -eq $Known.Count) { return $true }
    foreach ($assembly in $loaded) {
        $isHarmless = -not $Known.Add($assembly) -or $assembly.FullName -like 'Anonymously Hosted*' -or
            "$($assembly.Location)".StartsWith($PSHOME + [Path]::DirectorySeparatorChar)
        if (-not $isHarmless) { return $false }
    }
    $true
}

$requests = [StreamReader]::new((Open-Pipe $RequestsPath Read))
$responses = [StreamWriter]::new((Open-Pipe $ResponsesPath Write))
$responses.AutoFlush = $true
$responses.NewLine = "`n"

# A first run does the loading and compiling that every script would otherwise be the first to need.
$runspace = New-Runspace
$null = Get-Response $runspace (Read-Request '{"script": "@{ A = 1 }", "parameters": {}, "folder": null, "max_chars": 9,
    "timeout_ms": 60000, "validates": false, "blocks_dangerous": false, "restricted": []}')
$runspace.Dispose()
$variables = [Environment]::GetEnvironmentVariables()
$folder = [Environment]::CurrentDirectory
$assemblies = [HashSet[Reflection.Assembly]]::new([AppDomain]::CurrentDomain.GetAssemblies())
# Memory that one script has taken would count against the next.
$maxMemory = [Environment]::WorkingSet + 128MB
$runspaceCount = @(Get-Runspace).Length
$acceleratorCount = $Accelerators::Get.Count

# A line that comes during a script asks for the script's output so far.
$NextLine = $requests.ReadLineAsync()
do {
    $runspace = New-Runspace
    $responses.WriteLine('ready')
    $line = $NextLine.GetAwaiter().GetResult()
    if ($null -eq $line) { break }
    $NextLine = $requests.ReadLineAsync()
    $request = Read-Request $line
    $responses.WriteLine((Get-Response $runspace $request))
    $runspace.Dispose()
    Restore-Process $variables $folder
    $isReusable = (Test-Assemblies $assemblies) -and
        -not $IrreversibleChange.IsMatch($request.script) -and
        [Environment]::WorkingSet -lt $maxMemory -and
        @(Get-Runspace).Length -eq $runspaceCount -and
        $Accelerators::Get.Count -eq $acceleratorCount
} while ($isReusable)
[Environment]::Exit(0)
