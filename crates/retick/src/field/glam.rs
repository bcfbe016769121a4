//! The vectors and quaternions of each supported version of glam.
//!
//! They describe themselves alike, so peers on different versions can play together.

macro_rules! glam {
    ($feature:literal, $glam:ident) => {
        glam!($feature, $glam:
            Vec2 [f32; 2], Vec3 [f32; 3], Vec3A [f32; 3], Vec4 [f32; 4], Quat [f32; 4],
            DVec2 [f64; 2], DVec3 [f64; 3], DVec4 [f64; 4], DQuat [f64; 4],
            IVec2 [i32; 2], IVec3 [i32; 3], IVec4 [i32; 4],
            UVec2 [u32; 2], UVec3 [u32; 3], UVec4 [u32; 4]
        );
    };
    ($feature:literal, $glam:ident: $($name:ident $array:ty),*) => {$(
        #[cfg(feature = $feature)]
        super::field_as!(
            $glam::$name,
            stringify!($name),
            $array,
            |vector: $glam::$name| vector.to_array(),
            $glam::$name::from_array
        );
    )*};
}

glam!("glam032", glam032);
glam!("glam033", glam033);
glam!("glam034", glam034);
