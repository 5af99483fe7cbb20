//! Why a node is refused.

/// The first filter that a node fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FilterFailure {
    /// The pod's node affinity lists other nodes by name.
    NotNamed,
    NodeName,
    Cordoned,
    Taint,
    NodeAffinity,
    Ports,
    Resources,
    VolumeInUse,
    VolumeCount,
    VolumeAffinity,
    VolumeBinding,
    VolumeAffinityAndBinding,
    VolumeZone,
    SpreadLabel,
    Spread,
    PodAffinity,
    AntiAffinity,
    OthersAntiAffinity,
}

/// What an unschedulable pod would need. It is the greatest of these that any node gets as far as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    Node,
    Volume,
    Neighbours,
    Room,
    /// A quota or a `LimitRange` refuses it.
    Admission,
}

impl FilterFailure {
    pub fn lack(self) -> Lack {
        match self {
            Self::Ports | Self::Resources | Self::VolumeCount => Lack::Room,
            Self::VolumeInUse
            | Self::VolumeAffinity
            | Self::VolumeBinding
            | Self::VolumeAffinityAndBinding
            | Self::VolumeZone => Lack::Volume,
            Self::NotNamed | Self::NodeName | Self::Cordoned | Self::Taint | Self::NodeAffinity => {
                Lack::Node
            }
            _ => Lack::Neighbours,
        }
    }
}
