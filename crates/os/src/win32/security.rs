//! Users, and the rights that they have to folders, pipes and processes.

use std::{
    ffi::c_void,
    io,
    os::windows::io::{AsRawHandle, BorrowedHandle, OwnedHandle},
    path::Path,
    ptr::{null, null_mut},
};

use windows_sys::Win32::{
    Foundation::HANDLE,
    Security::{
        Authorization::{
            ConvertSecurityDescriptorToStringSecurityDescriptorW, ConvertSidToStringSidW,
            ConvertStringSecurityDescriptorToSecurityDescriptorW, ConvertStringSidToSidW, GetNamedSecurityInfoW,
            SDDL_REVISION_1, SE_FILE_OBJECT, SetNamedSecurityInfoW,
        },
        DACL_SECURITY_INFORMATION, GetLengthSid, GetSecurityDescriptorDacl, GetTokenInformation,
        OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, SID_AND_ATTRIBUTES,
        SetTokenInformation, TOKEN_ADJUST_DEFAULT, TOKEN_INFORMATION_CLASS, TOKEN_MANDATORY_LABEL, TOKEN_QUERY,
        TokenIntegrityLevel, TokenOwner, TokenUser,
    },
    Storage::FileSystem::CreateDirectoryW,
    System::{
        SystemServices::SE_GROUP_INTEGRITY,
        Threading::{GetCurrentProcess, OpenProcessToken},
    },
};

use super::{LocalMemory, check, check_status, own, wide, wide_path};

const LOW_INTEGRITY: &str = "S-1-16-4096";

/// Names a user or a group, as in `S-1-5-21-…`.
#[derive(PartialEq)]
pub(crate) struct Sid(String);

/// Says who may use an object.
pub(crate) struct SecurityDescriptor(LocalMemory);

impl Sid {
    pub(crate) fn of_our_user() -> io::Result<Self> {
        Self::in_token(&open_own_token(TOKEN_QUERY)?, TokenUser)
    }

    pub(crate) fn of_user_of(process: BorrowedHandle<'_>) -> io::Result<Self> {
        Self::in_token(&open_token(process.as_raw_handle(), TOKEN_QUERY)?, TokenUser)
    }

    pub(crate) fn of_owner_of(path: &Path) -> io::Result<Self> {
        let mut owner = null_mut();
        let mut descriptor = LocalMemory(null_mut());
        let name = wide_path(path)?;
        let wanted = OWNER_SECURITY_INFORMATION;
        // SAFETY: The name ends in a zero, and each pointer that is not null has room for what is written to it.
        check_status(unsafe {
            let group = null_mut();
            let dacl = null_mut();
            let sacl = null_mut();
            GetNamedSecurityInfoW(
                name.as_ptr(),
                SE_FILE_OBJECT,
                wanted,
                &mut owner,
                group,
                dacl,
                sacl,
                &mut descriptor.0,
            )
        })?;
        // SAFETY: The owner lies within the descriptor, which is still alive.
        unsafe { Self::read(owner) }
    }

    /// An administrator's files belong to the group of administrators, and not to that user.
    pub(crate) fn is_owner_of_our_files(&self) -> io::Result<bool> {
        Ok(*self == Self::of_our_user()? || *self == Self::in_token(&open_own_token(TOKEN_QUERY)?, TokenOwner)?)
    }

    /// The information of `class` must begin with a pointer to a SID.
    fn in_token(token: &OwnedHandle, class: TOKEN_INFORMATION_CLASS) -> io::Result<Self> {
        // The longest SID has 68 bytes.
        let mut buffer: [PSID; 32] = [null_mut(); 32];
        let size = size_of_val(&buffer) as u32;
        // SAFETY: The token is open, and the buffer has the size that is given.
        check(unsafe { GetTokenInformation(token.as_raw_handle(), class, buffer.as_mut_ptr().cast(), size, &mut 0) })?;
        // SAFETY: The SID lies within the buffer.
        unsafe { Self::read(buffer[0]) }
    }

    /// # Safety
    ///
    /// `sid` must be null, or point to a SID.
    unsafe fn read(sid: PSID) -> io::Result<Self> {
        let mut text = null_mut();
        // SAFETY: The call refuses a null SID, and the caller answers for any other.
        check(unsafe { ConvertSidToStringSidW(sid, &mut text) })?;
        // SAFETY: The call has allocated that text.
        Ok(Self(unsafe { take_text(text) }))
    }
}

impl SecurityDescriptor {
    /// Gives our user every right, also to what is made within a folder, and inherits none for anybody else.
    pub(crate) fn for_our_user_alone() -> io::Result<Self> {
        let text = wide(format!("D:PAI(A;OICI;FA;;;{})", Sid::of_our_user()?.0));
        let mut descriptor = LocalMemory(null_mut());
        // SAFETY: The text ends in a zero, and the size need not be given.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut descriptor.0,
                null_mut(),
            )
        })?;
        Ok(Self(descriptor))
    }

    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        let mut descriptor = LocalMemory(null_mut());
        let name = wide_path(path)?;
        let wanted = DACL_SECURITY_INFORMATION;
        // SAFETY: The name ends in a zero, and only the descriptor is asked for.
        check_status(unsafe {
            let owner = null_mut();
            let group = null_mut();
            let dacl = null_mut();
            let sacl = null_mut();
            GetNamedSecurityInfoW(name.as_ptr(), SE_FILE_OBJECT, wanted, owner, group, dacl, sacl, &mut descriptor.0)
        })?;
        Ok(Self(descriptor))
    }

    /// Whether nobody has a right but our user, the system and the administrators, who can take any right anyway.
    pub(crate) fn is_private(&self) -> io::Result<bool> {
        let our_user = Sid::of_our_user()?;
        let rights = self.rights_as_text()?;
        // Each entry is in parentheses, and its last field names whom it is for. Without entries, all have every right.
        let mut holders = rights.split('(').skip(1).map(|entry| entry.trim_end_matches(')').rsplit(';').next());
        let is_trusted = |holder: &str| [our_user.0.as_str(), "SY", "BA", "LA"].contains(&holder);
        Ok(rights.contains('(') && holders.all(|holder| holder.is_some_and(is_trusted)))
    }

    /// Makes a folder that has these rights from its first moment.
    pub(crate) fn create_folder(&self, path: &Path) -> io::Result<()> {
        // SAFETY: The name ends in a zero, and the attributes and their descriptor are alive during the call.
        check(unsafe { CreateDirectoryW(wide_path(path)?.as_ptr(), &self.attributes()) })
    }

    /// Spells the list of rights in SDDL.
    fn rights_as_text(&self) -> io::Result<String> {
        let mut text = null_mut();
        let wanted = DACL_SECURITY_INFORMATION;
        // SAFETY: The descriptor is alive, and the length need not be given.
        check(unsafe {
            ConvertSecurityDescriptorToStringSecurityDescriptorW(
                self.0.0,
                SDDL_REVISION_1,
                wanted,
                &mut text,
                null_mut(),
            )
        })?;
        // SAFETY: The call has allocated that text.
        Ok(unsafe { take_text(text) })
    }

    /// Replaces the rights to `path`, and those that all within it has inherited.
    pub(crate) fn apply_to(&self, path: &Path) -> io::Result<()> {
        let mut rights = null_mut();
        // SAFETY: The descriptor is alive, and each pointer has room for what is written to it.
        check(unsafe { GetSecurityDescriptorDacl(self.0.0, &mut 0, &mut rights, &mut 0) })?;
        let name = wide_path(path)?;
        let parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
        // SAFETY: The name ends in a zero, and the rights lie within the descriptor.
        check_status(unsafe {
            SetNamedSecurityInfoW(name.as_ptr(), SE_FILE_OBJECT, parts, null_mut(), null_mut(), rights, null())
        })
    }

    /// The result points into `self`.
    pub(super) fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0.0,
            bInheritHandle: 0,
        }
    }
}

/// From now on, this process cannot write to the user's files, registry or other processes. It cannot undo that.
pub(crate) fn lower_own_integrity() -> io::Result<()> {
    let token = open_own_token(TOKEN_ADJUST_DEFAULT)?;
    let mut sid = LocalMemory(null_mut());
    // SAFETY: The text ends in a zero.
    check(unsafe { ConvertStringSidToSidW(wide(LOW_INTEGRITY).as_ptr(), &mut sid.0) })?;
    let label =
        TOKEN_MANDATORY_LABEL { Label: SID_AND_ATTRIBUTES { Sid: sid.0, Attributes: SE_GROUP_INTEGRITY as u32 } };
    // SAFETY: The label and its SID are alive, and the size is that of both, as the call asks.
    check(unsafe {
        let size = size_of_val(&label) as u32 + GetLengthSid(sid.0);
        SetTokenInformation(token.as_raw_handle(), TokenIntegrityLevel, (&raw const label).cast(), size)
    })
}

fn open_own_token(access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: The call only returns a constant.
    open_token(unsafe { GetCurrentProcess() }, access)
}

fn open_token(process: HANDLE, access: u32) -> io::Result<OwnedHandle> {
    let mut token = null_mut();
    // SAFETY: The call checks the process's handle, and the token that it opens is ours alone.
    unsafe {
        check(OpenProcessToken(process, access, &mut token))?;
        own(token)
    }
}

/// # Safety
///
/// `text` must end in a zero, and be ours to free with `LocalFree`.
unsafe fn take_text(text: *mut u16) -> String {
    let _memory = LocalMemory(text.cast::<c_void>());
    // SAFETY: Nothing is read past the zero.
    let units = (0..).map(|index| unsafe { *text.add(index) }).take_while(|unit| *unit != 0);
    String::from_utf16_lossy(&Vec::from_iter(units))
}
