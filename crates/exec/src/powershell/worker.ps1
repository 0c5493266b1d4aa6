# Runs the scripts that Guichet sends on one pipe, each in a fresh runspace, and answers on another.
# It says "ready" before each. Once a script has changed the process in a way that cannot be undone, it ends instead.

using namespace System.Collections.Generic
using namespace System.IO
using namespace System.Management.Automation
using namespace System.Management.Automation.Runspaces
using namespace System.Text.Json

param([string] $Scratch, [string] $OrdersPath, [string] $AnswersPath)

$ErrorActionPreference = 'Stop'
$PSStyle.OutputRendering = 'PlainText'

Import-Module Microsoft.PowerShell.Utility

$ScriptFile = [Path]::Combine($Scratch, 'script.ps1')
$Guard = [File]::ReadAllText([Path]::Combine($PSScriptRoot, 'guard.ps1'))
$OutString = [CmdletInfo]::new('Out-String', (Get-Command Out-String).ImplementingType)
$Accelerators = [psobject].Assembly.GetType('System.Management.Automation.TypeAccelerators')
# What belongs to the process and cannot be compared afterwards is recognised by its name.
$Lasting = [regex]::new('PSStyle|AppDomain|AppContext|\[(System\.)?Console\]::Set|::\w+\s*[-+]?=[^=]', 'IgnoreCase')

$TableEnd = @([pscustomobject] @{ A = 1 } | Format-Table)[-2, -1]
$Reading = [JsonSerializerOptions] @{ MaxDepth = 256 }
$Fresh = [initialsessionstate]::CreateDefault()
$Fresh.ThreadOptions = 'ReuseThread'
# There is no host to show it, so it would be lost.
$outHost = '($input | Out-String -Width 120).TrimEnd() | Write-Host'
foreach ($name in 'Out-Host', 'Out-Default') { $Fresh.Commands.Add([SessionStateFunctionEntry]::new($name, $outHost)) }

function Open-Pipe([string] $Path, [FileAccess] $Access) {
    # The pipe is opened anew and its inherited handle is closed, so that it passes to no program that a script starts.
    [FileStream]::new($Path, [FileMode]::Open, $Access, [FileShare]::ReadWrite, 0)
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
            $whole = 0L
            if ($Element.TryGetInt64([ref] $whole)) { return $whole }
            return $Element.GetDouble()
        }
        String { return $Element.GetString() }
        Null { return $null }
        default { return $Element.GetBoolean() }
    }
}

# A call of a function costs more than all of this, so only what has entries is converted.
function Read-Order([string] $Line) {
    $fields = [JsonSerializer]::Deserialize($Line, [Dictionary[string, JsonElement]], $Reading)
    $order = @{ parameters = @{}; restricted = @() }
    foreach ($name in 'script', 'folder') { $order[$name] = $fields[$name].GetString() }
    foreach ($name in 'milliseconds', 'most_chars') { $order[$name] = $fields[$name].GetInt64() }
    foreach ($name in 'validates', 'blocks_dangerous') { $order[$name] = $fields[$name].GetBoolean() }
    foreach ($name in 'parameters', 'restricted') {
        if ($fields[$name].GetRawText().Length -gt 2) { $order[$name] = ConvertFrom-Element $fields[$name] }
    }
    $order
}

function New-Runspace {
    $runspace = [runspacefactory]::CreateRunspace($Fresh)
    $runspace.Open()
    $runspace
}

function Invoke-Within([runspace] $Runspace, [string] $Text, [object[]] $Arguments) {
    $shell = [powershell]::Create($Runspace).AddScript($Text, $true)
    foreach ($argument in $Arguments) { $null = $shell.AddArgument($argument) }
    try { $shell.Invoke() } finally { $shell.Dispose() }
}

# A stream's first messages, and how many it had.
function New-Messages([int] $MostChars) {
    @{ Texts = [List[string]]::new(); Total = 0L; Room = $MostChars }
}

function Add-Messages([hashtable] $Messages, [object[]] $Records) {
    $Messages.Total += $Records.Length
    foreach ($record in $Records) {
        if ($Messages.Room -le 0) { return }
        $text = [string] $record
        $place = if ($record -is [ErrorRecord] -and $record.FullyQualifiedErrorId -notlike 'NativeCommandError*') {
            $record.InvocationInfo
        }
        if ($place -and $place.ScriptName -eq $ScriptFile) { $text = "Line $($place.ScriptLineNumber): $text" }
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
        if ($Run.Room -lt 0) { $Run.IsCut = $true; break }
        if ($item -is [InformationRecord]) {
            $last, $Run.IsMidLine = $(if ($Run.IsMidLine) { $Run.Objects.Count - 1 }), $item.MessageData.NoNewLine
            $item = "$item"
            if ($null -ne $last) { $Run.Objects[$last] = "$($Run.Objects[$last])$item"; $Run.Room -= $item.Length; continue }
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
function Format-Objects([runspace] $Runspace, [hashtable] $Run, [int] $MostChars) {
    # A runspace takes a while to load its formats, and these need none.
    $text, $count = if ($Run.IsPlain) { ($Run.Objects -join "`n"), $Run.Objects.Count } else { '', 0 }
    while ($count -lt $Run.Objects.Count -and $text.Length -le $MostChars) {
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
    $text = $text.TrimStart("`n").TrimEnd()
    $Run.IsCut = $Run.IsCut -or $text.Length -gt $MostChars -or $count -lt $Run.Objects.Count
    $text.Substring(0, [math]::Min($text.Length, $MostChars))
}

# Why the script may not run, if it may not.
function Get-Refusal([runspace] $Runspace, [hashtable] $Order) {
    if ($Order.folder) {
        if (-not [Directory]::Exists($Order.folder)) { return 'Its working directory does not exist.' }
        [Environment]::CurrentDirectory = $Order.folder
        $null = Invoke-Within $Runspace 'Set-Location -LiteralPath $args[0]' $Order.folder
    }
    if ($Order.validates -or $Order.blocks_dangerous) { Invoke-Within $Runspace $Guard $Order }
}

function Invoke-Script([runspace] $Runspace, [hashtable] $Order, [hashtable] $Run) {
    # Only a script in a file gives the code of its `exit`.
    [File]::WriteAllText($ScriptFile, $Order.script)
    $shell = [powershell]::Create($Runspace).AddScript('$PSGiven = $args[1]; & $args[0] @PSGiven; $PSSucceeded = $?')
    $null = $shell.AddArgument($ScriptFile).AddArgument($Order.parameters)
    $shell.Commands.Commands[0].MergeMyResults([PipelineResultTypes]::Information, [PipelineResultTypes]::Output)
    $given, $written = [PSDataCollection[psobject]]::new(), [PSDataCollection[psobject]]::new()
    $given.Complete()
    $clock, $running = [Diagnostics.Stopwatch]::StartNew(), $shell.BeginInvoke($given, $written)
    do {
        $isDone = $running.AsyncWaitHandle.WaitOne(10)
        Receive-Streams $shell $written $Run
    } until ($isDone -or $clock.ElapsedMilliseconds -ge $Order.milliseconds -or $NextLine.IsCompleted)
    [File]::Delete($ScriptFile)
    $Run.HasTimedOut = -not $isDone
    if (-not $isDone) { return }

    # What ended the script matters more than the errors before it.
    $Run.Errors.Room = [math]::Max($Run.Errors.Room, 1000)
    $reason = $shell.InvocationStateInfo.Reason
    $Run.ExitCode = $Runspace.SessionStateProxy.GetVariable('LASTEXITCODE') -as [Nullable[int]]
        if ($reason) {
$isOwn = $reason -is [IContainsErrorRecord] -and $reason.ErrorRecord
        Add-Messages $Run.Errors $(if ($isOwn) { $reason.ErrorRecord } else { $reason.Message })
    }
    elseif ($Run.ExitCode -and -not $Runspace.SessionStateProxy.GetVariable('PSSucceeded')) {
        Add-Messages $Run.Errors "The script ended with exit code $($Run.ExitCode)."
    }
    $shell.Dispose()
}

function Get-Answer([runspace] $Runspace, [hashtable] $Order) {
    $most = [int] $Order.most_chars
    $run = @{ Objects = [List[psobject]]::new(); IsPlain = $true; Room = $most }
    $run.Errors, $run.Warnings = (New-Messages $most), (New-Messages $most)
    $refusal = Get-Refusal $Runspace $Order
    if ($refusal) { Add-Messages $run.Errors "The script did not run. $refusal" }
    else { Invoke-Script $Runspace $Order $run }
    # A script that has timed out still has its runspace.
    $output = Format-Objects $(if ($run.HasTimedOut) { New-Runspace } else { $Runspace }) $run $most
    $answer = [Dictionary[string, object]]::new()
    $answer.output, $answer.cut, $answer.timed_out = [string] $output, [bool] $run.IsCut, [bool] $run.HasTimedOut
    $answer.errors, $answer.error_count = $run.Errors.Texts, $run.Errors.Total
    $answer.warnings, $answer.warning_count = $run.Warnings.Texts, $run.Warnings.Total
    $answer.exit_code = $run.ExitCode
    [JsonSerializer]::Serialize($answer, $answer.GetType(), [JsonSerializerOptions]::Default)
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

# Whether no type has been added since it was last asked. PowerShell's own assemblies load as they are needed.
function Test-Assemblies([HashSet[Reflection.Assembly]] $Known) {
    $loaded = [AppDomain]::CurrentDomain.GetAssemblies()
    if ($loaded.Length -eq $Known.Count) { return $true }
    foreach ($assembly in $loaded) {
        $isOwn = -not $Known.Add($assembly) -or $assembly.FullName -like 'Anonymously Hosted*' -or
            "$($assembly.Location)".StartsWith("$PSHOME/")
        if (-not $isOwn) { return $false }
    }
    $true
}

$orders = [StreamReader]::new((Open-Pipe $OrdersPath Read))
$answers = [StreamWriter]::new((Open-Pipe $AnswersPath Write))
$answers.AutoFlush = $true

# A first run does the loading and compiling that every script would otherwise be the first to need.
$runspace = New-Runspace
$null = Get-Answer $runspace (Read-Order '{"script": "@{ A = 1 }", "parameters": {}, "folder": null, "most_chars": 9,
    "milliseconds": 60000, "validates": false, "blocks_dangerous": false, "restricted": []}')
$runspace.Dispose()
$variables, $folder = [Environment]::GetEnvironmentVariables(), [Environment]::CurrentDirectory
$assemblies = [HashSet[Reflection.Assembly]]::new([AppDomain]::CurrentDomain.GetAssemblies())
# Memory that one script has taken would count against the next.
$mostMemory = [Environment]::WorkingSet + 128MB
$runspaces, $acceleratorCount = @(Get-Runspace).Length, $Accelerators::Get.Count

# One that comes during a script asks for its output so far.
$NextLine = $orders.ReadLineAsync()
do {
    $runspace = New-Runspace
    $answers.WriteLine('ready')
    $line = $NextLine.GetAwaiter().GetResult()
    if ($null -eq $line) { break }
    $NextLine = $orders.ReadLineAsync()
    $order = Read-Order $line
    $answers.WriteLine((Get-Answer $runspace $order))
    $runspace.Dispose()
    Restore-Process $variables $folder
} while ((Test-Assemblies $assemblies) -and -not $Lasting.IsMatch($order.script) -and
    [Environment]::WorkingSet -lt $mostMemory -and
    @(Get-Runspace).Length -eq $runspaces -and $Accelerators::Get.Count -eq $acceleratorCount)
[Environment]::Exit(0)
